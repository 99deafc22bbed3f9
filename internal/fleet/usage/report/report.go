// Package report is what a plugin tells the controller and kerf about the use of its GPUs.
package report

import "k8s.io/apimachinery/pkg/types"

const (
	// Path is served over TLS, to callers whom Kubernetes allows it. It answers 503
	// while the plugin has no recent sample.
	Path = "/usage"
	// PodParameter narrows the answer to the pods with those UIDs. It may repeat.
	PodParameter = "pod"
	// ByParameter chooses another view than that of Pods.
	ByParameter = "by"
	// ByClaim is its value for GPUs and Claims.
	ByClaim = "claim"
	// TokenHeader carries the token through the API server's proxy, which drops Authorization.
	TokenHeader = "Kerf-Usage-Token"
	// Audience is that of callers' tokens, which the API server therefore refuses.
	Audience = "kerf.dev/usage"
	// Reader names the ClusterRole that callers need, and a ServiceAccount that has only that.
	Reader = "kerf-usage-reader"
	// PortName names the TLS port in a plugin's pod.
	PortName = "https"
	// ServerName is in every plugin's certificate.
	ServerName = "kerf-plugin"
	// SamplingOff is the text of the 503 from a plugin that takes no samples.
	SamplingOff = "sampling is off; set the chart's metrics.sampleInterval, to 5s for example"
)

// Node is the answer, as JSON.
type Node struct {
	// Pods has the pods that hold devices on the node.
	Pods []Pod `json:"pods,omitzero"`
	// GPUs are in the order of their indexes.
	GPUs []GPUUsage `json:"gpus,omitzero"`
	// Claims has an entry for each device of each prepared claim, but for admin access.
	Claims []Claim `json:"claims,omitzero"`
}

// GPUUsage is the use of a whole GPU.
type GPUUsage struct {
	UUID  string `json:"uuid"`
	Index int    `json:"index"`
	// UtilizationRatio is kerf_gpu_utilization_ratio, or nil where that is absent.
	UtilizationRatio *float64 `json:"utilizationRatio,omitempty"`
}

// Claim is a claim's use of one device, as in the kerf_claim_* gauges. A figure
// that the hardware does not report, or that is stale, is nil.
type Claim struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	Device    string    `json:"device"`
	// Type is gpu, mig, shared or mps.
	Type    string `json:"type"`
	GPUUUID string `json:"gpuUUID"`
	// Pods names those that the claim is reserved for.
	Pods []string `json:"pods,omitempty"`

	// AllocatedRatio is the part of the GPU that the claim holds.
	AllocatedRatio float64 `json:"allocatedRatio"`
	// UtilizationRatio is of the partition, or else of the whole GPU.
	UtilizationRatio *float64 `json:"utilizationRatio,omitempty"`
	// BusyRatio is the same work as a part of the whole GPU: the rate of kerf_claim_busy_seconds_total.
	BusyRatio            *float64 `json:"busyRatio,omitempty"`
	MemoryUsedBytes      *int64   `json:"memoryUsedBytes,omitempty"`
	MemoryAllocatedBytes int64    `json:"memoryAllocatedBytes,omitempty"`
	IdleSeconds          *float64 `json:"idleSeconds,omitempty"`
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
