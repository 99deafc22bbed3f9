package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GPUNodePool describes like GPU nodes that a node autoscaler can add. The controller
// works out how many the pending pods need, and has the autoscaler launch those.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kerf
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="size(self.metadata.name) <= 63",message="the name becomes a label; keep it to 63 characters"
// +kubebuilder:printcolumn:name=Autoscaler,type=string,JSONPath=`.spec.autoscaler`
// +kubebuilder:printcolumn:name=GPUs,type=string,JSONPath=`.status.products`
// +kubebuilder:printcolumn:name=Nodes,type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name=Requested,type=integer,JSONPath=`.status.requested`
// +kubebuilder:printcolumn:name=Pods,type=integer,JSONPath=`.status.pods`
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.status=="False")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type GPUNodePool struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GPUNodePoolSpec `json:"spec"`
	// +optional
	Status GPUNodePoolStatus `json:"status,omitzero"`
}

// Autoscaler is a program that adds and removes nodes.
// +kubebuilder:validation:Enum=Karpenter;ClusterAutoscaler
type Autoscaler string

// The autoscalers.
const (
	Karpenter         Autoscaler = "Karpenter"
	ClusterAutoscaler Autoscaler = "ClusterAutoscaler"
)

// GPUNodePoolSpec chooses the nodes, and says what they have until one has been seen.
type GPUNodePoolSpec struct {
	// Autoscaler is the one that manages the nodes.
	Autoscaler Autoscaler `json:"autoscaler"`
	// NodeSelector has the labels by which the autoscaler picks these nodes. They must
	// fix the GPUs, as a node group or an instance type does.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=16
	NodeSelector map[string]string `json:"nodeSelector"`
	// GPUs are those of one node. They may be left out if the pool has a node.
	// +optional
	GPUs *PoolGPUs `json:"gpus,omitempty"`
	// Price is that of one node, in any unit that all pools share. Without it, a
	// node is priced by its GPUs' memory, at the mean of the pools that have a price.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Price *float64 `json:"price,omitempty"`
	// MaxNodes is the size beyond which no node is requested.
	// +kubebuilder:validation:Minimum=0
	// +optional
	MaxNodes *int32 `json:"maxNodes,omitempty"`
	// Labels are those that the nodes have besides, and that pods select.
	// +kubebuilder:validation:MaxProperties=64
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Taints are those that the nodes keep.
	// +kubebuilder:validation:MaxItems=16
	// +listType=atomic
	// +optional
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Zones are those in which the autoscaler can launch a node.
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	// +listType=set
	// +optional
	Zones []string `json:"zones,omitempty"`
	// Allocatable is what one node has for pods. CPU, memory or storage that is left out
	// counts as enough, and any other resource as absent.
	// +optional
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// LaunchTimeout is how long a requested node may take to offer its GPUs.
	// +kubebuilder:default="15m"
	// +kubebuilder:validation:XValidation:rule="self.matches('^([0-9]{1,4}[hms])+$') && duration(self) >= duration('10s')",message="write a time of at least 10s, such as 15m"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=16
	// +optional
	LaunchTimeout *metav1.Duration `json:"launchTimeout,omitempty"`
}

// PoolGPUs are like GPUs.
type PoolGPUs struct {
	// Model is a board that Kerf knows, such as H100-80GB or L4, or with Memory any productName.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Model string `json:"model"`
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=32
	Count int32 `json:"count"`
	// Memory is that of one GPU, for a board that Kerf does not know.
	// +optional
	Memory *resource.Quantity `json:"memory,omitempty"`
	// MIG says that the nodes start with MIG on. An A100 or A30 then offers only
	// partitions, and otherwise none.
	// +optional
	MIG bool `json:"mig,omitempty"`
}

// The conditions of a GPUNodePool.
const (
	// PoolReady is false while no node of the pool can be requested.
	PoolReady = "Ready"
	// PoolConsistent is false if a node differs from the spec, or has a label that misleads the autoscaler.
	PoolConsistent = "Consistent"
)

// The labels of node pools.
const (
	// NodePoolLabel names the pool on each pod that stands in for a requested node.
	NodePoolLabel = "kerf.dev/node-pool"
	// InServiceLabel is "true" on a pool's Node once it has offered GPUs, and "false" if that took too long.
	InServiceLabel = "kerf.dev/in-service"
)

// GPUNodePoolStatus says what the pool has, and what is on its way.
type GPUNodePoolStatus struct {
	// Products are the GPUs of one node, as in "8x NVIDIA H200".
	// +optional
	Products string `json:"products,omitempty"`
	// Nodes counts those that match the selector.
	// +optional
	Nodes int32 `json:"nodes"`
	// Requested counts the nodes that have been asked for, and offer no GPUs yet.
	// +optional
	Requested int32 `json:"requested"`
	// Pods counts those that wait for the requested nodes.
	// +optional
	Pods int32 `json:"pods"`
	// LastFailure is the last launch that was refused or took too long.
	// +optional
	LastFailure *LaunchFailure `json:"lastFailure,omitempty"`
	// Seen is what the newest node had. It counts above the spec, until
	// the spec names other nodes or other gpus.
	// +optional
	Seen *SeenNode `json:"seen,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// LaunchFailure sets a pool aside for five minutes.
type LaunchFailure struct {
	At      metav1.Time `json:"at"`
	Message string      `json:"message"`
	// Zones is set if the request was for these alone. Only they are then set aside.
	// +listType=atomic
	// +optional
	Zones []string `json:"zones,omitempty"`
}

// SeenNode is what the controller has learnt of a pool.
type SeenNode struct {
	Name string `json:"name"`
	// Declared is the spec's gpus at that time.
	// +optional
	Declared *PoolGPUs `json:"declared,omitempty"`
	// Labels are those that all of the pool's nodes had.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// +listType=atomic
	// +optional
	Taints []corev1.Taint `json:"taints,omitempty"`
	// Zones are all those in which the pool has had a node.
	// +listType=atomic
	// +optional
	Zones []string `json:"zones,omitempty"`
	// Allocatable is the node's, less what its DaemonSets request.
	// +optional
	Allocatable corev1.ResourceList `json:"allocatable,omitempty"`
	// +listType=atomic
	GPUs []SeenGPUs `json:"gpus"`
}

// SeenGPUs are GPUs of a node that differ only in their identity. The fields are their devices' attributes.
type SeenGPUs struct {
	// NVLinkGroups has an entry for each GPU. Those with one number are joined.
	// +listType=atomic
	NVLinkGroups []int32 `json:"nvlinkGroups"`

	ProductName           string            `json:"productName"`
	Memory                resource.Quantity `json:"memory"`
	Brand                 string            `json:"brand"`
	Architecture          string            `json:"architecture"`
	CUDAComputeCapability string            `json:"cudaComputeCapability"`
	DriverVersion         string            `json:"driverVersion"`
	CUDADriverVersion     string            `json:"cudaDriverVersion"`
	AddressingMode        string            `json:"addressingMode"`
	MIGSupport            string            `json:"migSupport"`
	MPSSupport            string            `json:"mpsSupport"`
	TimeSlicing           bool              `json:"timeSlicing"`
	// +listType=atomic
	// +optional
	Profiles []SeenProfile `json:"profiles,omitempty"`
	// Counters are the engines that the partitions share.
	// +optional
	Counters corev1.ResourceList `json:"counters,omitempty"`
}

// SeenProfile is a MIG profile, as its devices show it.
type SeenProfile struct {
	Name string `json:"name"`
	// MaxInstances is set if there are fewer than places.
	// +optional
	MaxInstances  int32 `json:"maxInstances,omitempty"`
	ComputeSlices int32 `json:"computeSlices"`
	PlacementSize int32 `json:"placementSize"`
	// +listType=atomic
	PlacementStarts []int32             `json:"placementStarts"`
	Capacity        corev1.ResourceList `json:"capacity"`
}

// GPUNodePoolList is a list of node pools.
//
// +kubebuilder:object:root=true
type GPUNodePoolList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GPUNodePool `json:"items"`
}
