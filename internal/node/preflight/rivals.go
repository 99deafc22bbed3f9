// Package preflight finds what should keep kerf-plugin from offering a node's
// GPUs: another program that hands them out, or a container runtime that ignores
// CDI.
package preflight

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// NVIDIADriverName is the name under which NVIDIA's DRA driver serves GPUs.
const NVIDIADriverName = "gpu.nvidia.com"

// Kind is a kind of obstacle. It reads as an Event's reason.
type Kind string

// The kinds of obstacle.
const (
	DevicePlugin Kind = "DevicePluginFound"
	DRADriver    Kind = "DRADriverFound"
	MIGManager   Kind = "MIGManagerFound"
	NoCDI        Kind = "RuntimeLacksCDI"
)

// Obstacle is a reason not to hand out the node's GPUs.
type Obstacle struct {
	Kind    Kind
	Message string
}

// Node is where to look.
type Node struct {
	// HostRoot is where the node's / is mounted.
	HostRoot string
	// RegistryDir is the kubelet's plugins_registry.
	RegistryDir string
}

// Rivals lists the other programs that manage the node's GPUs.
func (n Node) Rivals() []Obstacle {
	var rivals []Obstacle
	found := func(kind Kind, name, evidence string) {
		if evidence != "" {
			rivals = append(rivals, Obstacle{kind, fmt.Sprintf(
				"%s runs on this node (%s), so Kerf hands out no GPU here; take one of the two off the node", name, evidence)})
		}
	}
	// The kubelet keeps this directory here whatever its --root-dir.
	devicePlugins := filepath.Join(n.HostRoot, "var/lib/kubelet/device-plugins")
	found(DevicePlugin, "NVIDIA's device plugin", liveSocket(devicePlugins, "nvidia-gpu*.sock", "nvidia-mig*.sock", "nvidiaGPU*.sock"))
	found(DRADriver, "NVIDIA's DRA driver for GPUs", liveSocket(n.RegistryDir, NVIDIADriverName+"-*reg.sock"))
	found(MIGManager, "NVIDIA's MIG manager", n.process("nvidia-mig-manager"))
	return rivals
}

// liveSocket passes over the files that a dead program has left behind.
func liveSocket(dir string, patterns ...string) string {
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(dir, pattern))
		for _, path := range paths {
			if conn, err := net.DialTimeout("unix", path, time.Second); err == nil {
				_ = conn.Close()
				return "socket " + filepath.Base(path)
			}
		}
	}
	return ""
}

func (n Node) process(name string) string {
	const commLength = 15
	paths, _ := filepath.Glob(filepath.Join(n.HostRoot, "proc", "[0-9]*"))
	for _, path := range paths {
		if comm, err := os.ReadFile(filepath.Join(path, "comm")); err == nil && strings.TrimSpace(string(comm)) == name[:commLength] {
			return "process " + filepath.Base(path)
		}
	}
	return ""
}
