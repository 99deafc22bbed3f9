// Package report is what a plugin tells the controller about the use of its GPUs.
package report

import "k8s.io/apimachinery/pkg/types"

const (
	// Path is served on the plugin's HTTP port, to callers with the usage token as
	// their bearer token. It answers 503 while the plugin has no recent sample.
	Path = "/usage"
	// PodParameter narrows the answer to the pods with those UIDs. It may repeat.
	PodParameter = "pod"
)

// Node is the answer, as JSON.
type Node struct {
	// Pods has the pods that hold devices on the node.
	Pods []Pod `json:"pods"`
}

// Pod is one pod's use of its devices.
type Pod struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Devices are in the order of their GPUs' indexes, and then of their names.
	Devices []Device `json:"devices"`
}

// Device is a pod's own use of one allocated device, smoothed. A figure that the
// hardware does not report, or that is stale, is nil.
type Device struct {
	Claim    string    `json:"claim"`
	ClaimUID types.UID `json:"claimUID"`
	Name     string    `json:"name"`
	// GPUIndex is -1 if the GPU has not been found since the plugin started.
	GPUIndex int    `json:"gpuIndex"`
	GPUUUID  string `json:"gpuUUID"`

	// UtilizationPercent is of the partition, or else of the GPU.
	UtilizationPercent *float64 `json:"utilizationPercent,omitempty"`
	// MemoryUtilizationPercent is the time that memory was read or written.
	MemoryUtilizationPercent *float64 `json:"memoryUtilizationPercent,omitempty"`
	MemoryUsedBytes          *int64   `json:"memoryUsedBytes,omitempty"`
	// MemoryAllocatedBytes is what the GPU, partition or share grants.
	MemoryAllocatedBytes int64 `json:"memoryAllocatedBytes"`
	// IdleSeconds is how long the claim has done no work on the device.
	IdleSeconds *float64 `json:"idleSeconds,omitempty"`

	// TemperatureCelsius and PowerWatts are the whole GPU's.
	TemperatureCelsius *float64 `json:"temperatureCelsius,omitempty"`
	PowerWatts         *float64 `json:"powerWatts,omitempty"`
}
