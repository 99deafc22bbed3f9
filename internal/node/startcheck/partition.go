package startcheck

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
)

// Partition is a MIG device, and the IDs by which a spec grants it.
type Partition struct {
	ProfileID  uint32 `json:"profileID"`
	Start      int    `json:"start"`
	Size       int    `json:"size"`
	InstanceID int    `json:"instanceID"`
	ComputeID  int    `json:"computeID"`
	// Split says that the GPU instance may have other compute instances.
	Split bool   `json:"split,omitzero"`
	Stamp string `json:"stamp,omitzero"`
	// SMI is asked when the stamp differs.
	SMI SMI `json:"smi,omitzero"`
}

// SMI says how the node runs nvidia-smi.
type SMI struct {
	// Root is that of a driver container, which has the libc that its programs
	// need. The other paths are within it.
	Root    string `json:"root,omitzero"`
	Program string `json:"program"`
	Library string `json:"library"`
}

// Stamp tells a compute instance from any later one with its IDs, and is empty
// if there is none. The driver makes a file in proc for each instance, and Linux
// dates that file's inode when it is first looked up (proc_get_inode). So an
// equal stamp proves the same instance. Another proves nothing, since the inode
// may have left the cache.
func Stamp(proc string, minor, instance, compute int) string {
	info, err := os.Stat(filepath.Join(migDir(proc, minor), fmt.Sprintf("gi%d/ci%d/access", instance, compute)))
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x.%x", info.Sys().(*syscall.Stat_t).Ino, info.ModTime().UnixNano())
}

func migDir(proc string, minor int) string {
	return filepath.Join(proc, fmt.Sprintf("driver/nvidia/capabilities/gpu%d/mig", minor))
}

func entries(dir, prefix string) []os.DirEntry {
	all, _ := os.ReadDir(dir)
	return slices.DeleteFunc(all, func(entry os.DirEntry) bool { return !strings.HasPrefix(entry.Name(), prefix) })
}

// instanceRow is a row of nvidia-smi mig -lgi: the profile's ID, the instance's, and the placement.
var instanceRow = regexp.MustCompile(`MIG \S+\s+(\d+)\s+(\d+)\s+(\d+:\d+)`)

func (c Check) verifyPartition(ctx context.Context, host string) error {
	p := c.Partition
	stamp := Stamp(c.Proc, c.Minor, p.InstanceID, p.ComputeID)
	switch {
	case stamp == "":
		return errors.New("the claim's partition is gone, as after a reset")
	case stamp == p.Stamp:
		return nil
	case !p.Split && len(entries(filepath.Join(migDir(c.Proc, c.Minor), fmt.Sprint("gi", p.InstanceID)), "ci")) > 1:
		return errors.New("the claim's partition has been split")
	}
	listing, err := p.SMI.run(ctx, host, "mig", "-i", c.UUID, "-lgi")
	if err != nil {
		return fmt.Errorf("the claim's partition may have been replaced, and nvidia-smi cannot tell: %w", err)
	}
	want := []string{fmt.Sprint(p.ProfileID), fmt.Sprint(p.InstanceID), fmt.Sprintf("%d:%d", p.Start, p.Size)}
	if !slices.ContainsFunc(instanceRow.FindAllStringSubmatch(listing, -1), func(row []string) bool { return slices.Equal(row[1:], want) }) {
		return fmt.Errorf("GPU instance %d is now another partition than the claim's", p.InstanceID)
	}
	if Stamp(c.Proc, c.Minor, p.InstanceID, p.ComputeID) != stamp {
		return errors.New("the claim's partition changed while it was checked")
	}
	return nil
}

func (s SMI) run(ctx context.Context, host string, args ...string) (string, error) {
	if s.Program == "" {
		return "", errors.New("the driver does not have it")
	}
	attributes := &syscall.SysProcAttr{}
	if s.Root != "" {
		attributes.Chroot, host = filepath.Join(host, s.Root), "/"
	}
	command := exec.CommandContext(ctx, filepath.Join(host, s.Program), args...)
	command.SysProcAttr, command.Dir, command.Env = attributes, "/", []string{"LD_PRELOAD=" + filepath.Join(host, s.Library)}
	output, err := command.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, bytes.TrimSpace(output))
	}
	return string(output), nil
}
