// Package startcheck is kerf-start-hook: it keeps a container from starting on
// hardware that is no longer what its CDI spec describes. The kubelet restarts
// containers without asking the plugin, and a spec names devices only by numbers
// that get reused. It also tells the plugin of a container that needs a memory limit.
//
// It runs on the node, whose libc may be older, or none, so it must import
// nothing that uses cgo, which includes the net package.
package startcheck

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

// HookName is the program that runs a Check.
const HookName = "kerf-start-hook"

// Check is what one device's CDI edits take for granted. Its paths are the
// node's. Specs outlive upgrades, so it may gain fields but never change one.
type Check struct {
	Proc     string `json:"proc"`
	BootID   string `json:"bootID,omitzero"`
	UUID     string `json:"uuid"`
	PCIBusID string `json:"pciBusID"`
	Minor    int    `json:"minor"`
	// Whole says that the GPU must have no partitions.
	Whole     bool       `json:"whole,omitzero"`
	Partition *Partition `json:"partition,omitzero"`
	// Socket is where to announce the start, if the driver can limit the container's memory.
	Socket string `json:"socket,omitzero"`
}

// Hook returns the hook that runs the check with the program in a directory.
func (c Check) Hook(dir string) (*cdispec.Hook, error) {
	argument, err := json.Marshal(c)
	// The runtime's limit is for a hook that fails to keep its own.
	timeout := 2 * int(Patience.Seconds())
	return &cdispec.Hook{HookName: "createRuntime", Path: filepath.Join(dir, HookName), Args: []string{HookName, string(argument)}, Timeout: &timeout}, err
}

// Verify runs the check in a hook's argument, on the node whose root is at host.
func Verify(ctx context.Context, host, argument string) error {
	var c Check
	if err := json.Unmarshal([]byte(argument), &c); err != nil {
		return fmt.Errorf("read the check: %w", err)
	}
	c.Proc = filepath.Join(host, c.Proc)
	if err := c.verify(ctx, host); err != nil {
		return fmt.Errorf("%s: %w; the container starts once kerf-plugin has restored its device, or delete the pod so that it is placed anew", c.UUID, err)
	}
	return nil
}

func (c Check) verify(ctx context.Context, host string) error {
	if c.BootID != "" && c.BootID != BootID(c.Proc) {
		return errors.New("the node has rebooted since the claim was prepared")
	}
	if err := c.verifyMinor(); err != nil {
		return err
	}
	if c.Partition != nil {
		return c.verifyPartition(ctx, host)
	}
	if c.Whole && len(entries(migDir(c.Proc, c.Minor), "gi")) > 0 {
		return errors.New("the GPU has been partitioned")
	}
	return nil
}

// These are lines of nv_procfs_read_gpu_info in NVIDIA's kernel module, which
// leaves out the UUID of a GPU that it has not started yet.
var (
	minorLine = regexp.MustCompile(`(?m)^Device Minor:\s+(\d+)$`)
	uuidLine  = regexp.MustCompile(`(?m)^GPU UUID:\s+(GPU-[-0-9a-f]+)$`)
)

func (c Check) verifyMinor() error {
	information, err := os.ReadFile(filepath.Join(c.Proc, "driver/nvidia/gpus", c.PCIBusID, "information"))
	if err != nil {
		return fmt.Errorf("the driver does not list the GPU: %w", err)
	}
	if uuid := uuidLine.FindSubmatch(information); uuid != nil && string(uuid[1]) != c.UUID {
		return fmt.Errorf("%s has taken the GPU's place", uuid[1])
	}
	if minor := minorLine.FindSubmatch(information); minor == nil || string(minor[1]) != strconv.Itoa(c.Minor) {
		return fmt.Errorf("the GPU is no longer /dev/nvidia%d", c.Minor)
	}
	return nil
}

// BootID changes when the node reboots. It is empty where the kernel has none.
func BootID(proc string) string {
	id, _ := os.ReadFile(filepath.Join(proc, "sys/kernel/random/boot_id"))
	return strings.TrimSpace(string(id))
}
