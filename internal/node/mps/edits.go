package mps

import (
	"fmt"
	"slices"

	cdispec "tags.cncf.io/container-device-interface/specs-go"
)

// containerPipes is not the default, /tmp/nvidia-mps, where the container
// toolkit mounts any daemon that the node runs by itself.
const containerPipes = "/run/nvidia-mps"

// Share is one claim's part of a GPU.
type Share struct {
	Memory MiB
	// Compute is in thousandths of the GPU.
	Compute int64
}

// Connect returns edits that also make a container a client of the daemon,
// limited to a share unless that is zero.
func (h Home) Connect(edits cdispec.ContainerEdits, share Share) cdispec.ContainerEdits {
	options := []string{"rw", "nosuid", "nodev", "noexec", "bind"}
	edits.Mounts = append(slices.Clip(edits.Mounts),
		&cdispec.Mount{HostPath: h.Pipes(), ContainerPath: containerPipes, Options: options},
		&cdispec.Mount{HostPath: h.SharedMemory(), ContainerPath: "/dev/shm", Options: options},
	)
	edits.Env = append(slices.Clip(edits.Env), "CUDA_MPS_PIPE_DIRECTORY="+containerPipes)
	if share != (Share{}) {
		edits.Env = append(edits.Env,
			// A daemon of shares has one GPU, which its clients see as device 0.
			"CUDA_MPS_PINNED_DEVICE_MEM_LIMIT=0="+share.Memory.String(),
			fmt.Sprintf("CUDA_MPS_ACTIVE_THREAD_PERCENTAGE=%g", float64(share.Compute)/10),
		)
	}
	return edits
}

// AdmitOnlyUser returns edits that also stop a container from starting while
// the daemon has containers of another user ID.
func (h Home) AdmitOnlyUser(edits cdispec.ContainerEdits) cdispec.ContainerEdits {
	edits.Hooks = append(slices.Clip(edits.Hooks), &cdispec.Hook{HookName: "createRuntime", Path: h.Hook(), Args: []string{HookName, string(h)}})
	return edits
}

// AddNodes gives the daemon the device nodes of some edits.
func (d *Daemon) AddNodes(edits cdispec.ContainerEdits) {
	for _, device := range edits.DeviceNodes {
		node := Node{Path: device.Path, Major: uint32(device.Major), Minor: uint32(device.Minor)}
		if !slices.Contains(d.Nodes, node) {
			d.Nodes = append(d.Nodes, node)
		}
	}
}
