package usage

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
)

// owner is what the node knows of a process.
type owner struct {
	found bool
	// early says that a later look may learn more.
	early bool
	// pods has the UIDs in its cgroup, of which there are several if the node itself runs in a pod.
	pods      []string
	container string
	// claims has the UIDs of the claims that its container was given.
	claims []string
}

// innermostPod is empty for a process outside any pod.
func (o owner) innermostPod() string {
	if len(o.pods) == 0 {
		return ""
	}
	return o.pods[len(o.pods)-1]
}

var (
	// The systemd driver writes a UID with underscores, and cgroupfs with dashes.
	podPattern       = regexp.MustCompile(`pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})`)
	containerPattern = regexp.MustCompile(`[0-9a-f]{64}`)
)

// processTable looks a process up once, and remembers it while it stays on the GPU.
type processTable struct {
	hostRoot       string
	withContainers bool
	known          map[int]owner
}

func (t *processTable) owners(processes []gpu.Process) []owner {
	owners, known := make([]owner, len(processes)), make(map[int]owner, len(processes))
	for i, process := range processes {
		if owners[i] = t.known[process.PID]; !owners[i].found || owners[i].early {
			owners[i] = t.lookUp(process.PID)
		}
		known[process.PID] = owners[i]
	}
	t.known = known
	return owners
}

func (t *processTable) lookUp(pid int) owner {
	dir := filepath.Join(t.hostRoot, "proc", strconv.Itoa(pid))
	cgroups, err := os.ReadFile(filepath.Join(dir, "cgroup"))
	if err != nil {
		return owner{}
	}
	o, id := owner{found: true, claims: claimspec.Marked(dir)}, ""
	for line := range strings.Lines(string(cgroups)) {
		if ids := containerPattern.FindAllString(line, -1); len(ids) > 0 {
			id = ids[len(ids)-1]
		}
		for _, match := range podPattern.FindAllStringSubmatch(line, -1) {
			o.pods = append(o.pods, strings.Clone(strings.ReplaceAll(match[1], "_", "-")))
		}
		if len(o.pods) > 0 {
			break
		}
	}
	// A kubelet without cgroupsPerQOS gives a pod no cgroup.
	podless := len(o.pods) == 0 && len(o.claims) > 0
	if id != "" && (podless || t.withContainers && len(o.pods) > 0) {
		var pod string
		if o.container, pod = t.readLogLink(id); podless && pod != "" {
			o.pods = []string{pod}
		}
		// The kubelet makes the link only after the container has started.
		o.early = o.container == "" && len(o.claims) > 0
	}
	// Without its pod, a claim's process would leave that pod looking idle.
	o.found = !podless || len(o.pods) > 0
	return o
}

// readLogLink reads the link that the kubelet makes for a container's log, from
// POD_NAMESPACE_CONTAINER-ID.log to NAMESPACE_POD_UID/CONTAINER/N.log.
func (t *processTable) readLogLink(id string) (container, podUID string) {
	dir := filepath.Join(t.hostRoot, "var/log/containers")
	links, _ := os.ReadDir(dir)
	lastField := func(name string) string { return name[strings.LastIndexByte(name, '_')+1:] }
	for _, link := range links {
		if name, ok := strings.CutSuffix(link.Name(), "-"+id+".log"); ok {
			if log, err := os.Readlink(filepath.Join(dir, link.Name())); err == nil {
				podUID = lastField(filepath.Dir(filepath.Dir(log)))
			}
			return lastField(name), podUID
		}
	}
	return "", ""
}
