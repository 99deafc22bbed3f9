// Package containers traces a node's processes to their containers and pods, and
// ends containers. It reads only the node's files, and asks no runtime.
package containers

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// Host is where the node's / is mounted.
type Host string

// Process returns a process's directory.
func (h Host) Process(pid int) string {
	return filepath.Join(string(h), "proc", strconv.Itoa(pid))
}

// Membership is what a process's cgroups say of it.
type Membership struct {
	// Pods has UIDs, of which there are several if the node itself runs in a pod.
	Pods []string
	// ID is the container's, or empty.
	ID string
	// cgroup is the container's, in the form HIERARCHY:CONTROLLERS:PATH.
	cgroup string
	// unified is its path under cgroup v2, if it has one of its own there.
	unified string
}

// Pod is the innermost pod's UID, or empty.
func (m Membership) Pod() string {
	if len(m.Pods) == 0 {
		return ""
	}
	return m.Pods[len(m.Pods)-1]
}

var (
	// The systemd driver writes a UID with underscores, and cgroupfs with dashes.
	podPattern = regexp.MustCompile(`pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})`)
	idPattern  = regexp.MustCompile(`([0-9a-f]{64})[^/\n]*`)
)

// Membership fails for a process that has ended.
func (h Host) Membership(pid int) (Membership, error) {
	cgroups, err := os.ReadFile(filepath.Join(h.Process(pid), "cgroup"))
	var m Membership
	for line := range strings.Lines(string(cgroups)) {
		path, unified := strings.CutPrefix(line, "0::")
		if len(m.Pods) == 0 {
			if found := parseCgroup(line); found.ID != "" || len(found.Pods) > 0 {
				found.unified = m.unified
				m = found
			}
		}
		if unified && m.ID != "" {
			if own := parseCgroup(path); own.ID == m.ID {
				m.unified = own.cgroup
			}
		}
	}
	return m, err
}

// parseCgroup takes the first ID below the innermost pod, since a container may
// make cgroups within its own. Without a pod it takes the last.
func parseCgroup(line string) (m Membership) {
	below := 0
	for _, at := range podPattern.FindAllStringSubmatchIndex(line, -1) {
		m.Pods, below = append(m.Pods, strings.Clone(strings.ReplaceAll(line[at[2]:at[3]], "_", "-"))), at[1]
	}
	ids := idPattern.FindAllStringSubmatchIndex(line[below:], -1)
	if len(ids) == 0 {
		return m
	}
	at := ids[0]
	if len(m.Pods) == 0 {
		at = ids[len(ids)-1]
	}
	m.cgroup = strings.Clone(line[:below+at[1]])
	m.ID = m.cgroup[below+at[2] : below+at[3]]
	return m
}

// Cgroup returns the directory of the container's own cgroup v2.
func (h Host) Cgroup(m Membership) (string, error) {
	// No kubelet's pods lie deeper below the top.
	const deepest = 4
	root := filepath.Join(string(h), "sys/fs/cgroup")
	if _, err := os.Stat(filepath.Join(root, "cgroup.controllers")); err != nil {
		root = filepath.Join(root, "unified")
	}
	// From a cgroup namespace the path starts with /.., and the directories above it are hidden.
	for hidden := 0; m.unified != "" && hidden <= deepest; hidden++ {
		parents, _ := filepath.Glob(root + strings.Repeat("/*", hidden))
		for _, parent := range parents {
			dir := filepath.Join(parent, filepath.Clean(m.unified))
			if _, err := os.Stat(dir); err == nil {
				return dir, nil
			}
		}
	}
	return "", fmt.Errorf("container %s has no cgroup of its own in %s; boot the node with cgroup v2", m.ID, root)
}
