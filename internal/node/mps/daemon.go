// Package mps is kerf-plugin's side of NVIDIA's Multi-Process Service: it asks
// kerf-mps for daemons, and connects containers to them. It also defines the
// directory and the requests that the two programs share.
package mps

import (
	"fmt"
	"slices"
)

// Request lists the daemons that one claim needs. The supervisor outlives
// upgrades of the plugin, so these types may gain fields but never change one.
type Request struct {
	Daemons []Daemon `json:"daemons"`
	// SharedMemory is the bytes that the claim's pods bring to each daemon's
	// /dev/shm. Zero says that they have no limit.
	SharedMemory int64 `json:"sharedMemory,omitzero"`
}

// Daemon is one nvidia-cuda-mps-control. Claims that give the same name share it.
type Daemon struct {
	Name    string   `json:"name"`
	Devices []Device `json:"devices"`
	// Nodes are the device nodes that a container with those devices has.
	Nodes []Node `json:"nodes"`
	// ThreadPercentage limits each client, unless it is zero.
	ThreadPercentage int  `json:"threadPercentage,omitzero"`
	MultiUser        bool `json:"multiUser,omitzero"`
	// OnlyUser says that the daemon's containers run the hook of its Home.
	OnlyUser bool `json:"onlyUser,omitzero"`
}

// Device is a GPU or a partition that a daemon serves.
type Device struct {
	UUID string `json:"uuid"`
	// Memory limits each client, unless it is zero.
	Memory MiB `json:"memoryMiB,omitzero"`
}

// Node is a character device.
type Node struct {
	Path  string `json:"path"`
	Major uint32 `json:"major"`
	Minor uint32 `json:"minor"`
}

// MiB is an amount of GPU memory.
type MiB int64

// String is the form that MPS reads.
func (m MiB) String() string {
	return fmt.Sprintf("%dM", int64(m))
}

// Serves says whether a running daemon can stand for another.
func (d Daemon) Serves(other Daemon) bool {
	return slices.Equal(d.Devices, other.Devices) && d.ThreadPercentage == other.ThreadPercentage &&
		d.MultiUser == other.MultiUser && d.OnlyUser == other.OnlyUser
}
