package v1alpha1

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// GPUNode joins the controller to the plugin of the node with the same name.
// The plugin creates it and writes the status; the controller writes the spec.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kerf
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Healthy,type=string,JSONPath=`.status.conditions[?(@.type=="Healthy")].status`
// +kubebuilder:printcolumn:name=GPUs,type=integer,JSONPath=`.status.summary.gpus`
// +kubebuilder:printcolumn:name=Free,type=integer,JSONPath=`.status.summary.freeGPUs`
// +kubebuilder:printcolumn:name=Partitions,type=integer,JSONPath=`.status.summary.partitions`
// +kubebuilder:printcolumn:name=Claims,type=integer,JSONPath=`.status.summary.claims`
// +kubebuilder:printcolumn:name=Products,type=string,JSONPath=`.status.summary.products`
// +kubebuilder:printcolumn:name=Message,type=string,priority=1,JSONPath=`.status.conditions[?(@.status=="False")].message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type GPUNode struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec GPUNodeSpec `json:"spec,omitzero"`
	// +optional
	Status GPUNodeStatus `json:"status,omitzero"`
}

// GPUNodeSpec is the controller's plan for a node.
type GPUNodeSpec struct {
	// GPUs has an entry for each GPU in the status, even one under no policy.
	// One that has vanished keeps its entry while it is among the failures.
	// In a cluster that has policies, a GPU without an entry is not offered.
	// +listType=map
	// +listMapKey=uuid
	// +optional
	GPUs []GPUPlan `json:"gpus,omitempty"`
	// Allocations are the claims that have devices of this node, other than by
	// admin access. They are a hint, and may be stale.
	// +listType=map
	// +listMapKey=uid
	// +optional
	Allocations []Allocation `json:"allocations,omitempty"`
}

// GPUPlan is the policy that one GPU has come under.
type GPUPlan struct {
	UUID string `json:"uuid"`
	// Policy names the governing GPUPolicy, if there is one.
	// +optional
	Policy string `json:"policy,omitempty"`

	GPUSettings `json:",inline"`
}

// ClaimReference identifies a ResourceClaim.
type ClaimReference struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
}

// Allocation is what the scheduler gave a claim on one node.
type Allocation struct {
	ClaimReference `json:",inline"`

	// Devices are names from the node's ResourceSlices.
	// +listType=atomic
	Devices []string `json:"devices"`
	// AllocatedAt tells one allocation of a claim from the next.
	// +optional
	AllocatedAt *metav1.Time `json:"allocatedAt,omitempty"`
}

// InUseLabel is "true" on a Node whose pods need the plugin. The chart keeps the
// plugin and kerf-mps on such a node, whatever its other labels.
const InUseLabel = "kerf.dev/in-use"

// The conditions of a GPUNode.
const (
	// NodeReady is true once pods can get the node's GPUs.
	NodeReady = "Ready"
	// NodePlanned is false while a GPU waits for its first plan, or is offered
	// without one although the cluster has policies.
	NodePlanned = "Planned"
	// NodeHealthy is false while a GPU has a fault or refuses a change.
	NodeHealthy = "Healthy"
)

// GPUNodeStatus is what the plugin sees.
type GPUNodeStatus struct {
	// +optional
	Summary Summary `json:"summary"`
	// +listType=map
	// +listMapKey=uuid
	// +optional
	GPUs []GPUStatus `json:"gpus,omitempty"`
	// Unservable are the claims that the node has failed to prepare, and that
	// the scheduler would not give the same devices again. The controller evicts
	// their pods.
	// +listType=map
	// +listMapKey=uid
	// +optional
	Unservable []UnservableClaim `json:"unservable,omitempty"`

	// Failures are the faults that stop running work and do not pass by
	// themselves. They include GPUs that claims hold and the driver no longer shows.
	// +listType=atomic
	// +optional
	Failures []GPUFailure `json:"failures,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Notices are all that the plugin has to tell an operator now. It also
	// raises each as an Event.
	// +listType=atomic
	// +optional
	Notices []Notice `json:"notices,omitempty"`
	// +optional
	Plugin PluginStatus `json:"plugin,omitzero"`
}

// Notice is something that is wrong with a node, or that limits it.
type Notice struct {
	// Reason is that of the Event, as in DevicePluginFound.
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

// PluginStatus is the plugin's version, and what it has found on its node.
type PluginStatus struct {
	// +optional
	Version string `json:"version,omitempty"`
	// DriverRoot is the path on the node under which the NVIDIA driver is.
	// +optional
	DriverRoot string `json:"driverRoot,omitempty"`
	// CDIEnabled is absent unless the container runtime says.
	// +optional
	CDIEnabled *bool `json:"cdiEnabled,omitempty"`
	// CDISpecDirs are where the container runtime says that it reads CDI specs.
	// +listType=atomic
	// +optional
	CDISpecDirs []string `json:"cdiSpecDirs,omitempty"`
	// Certificate is the one with which the plugin serves metrics and usage, in PEM.
	// +kubebuilder:validation:MaxLength=4096
	// +optional
	Certificate string `json:"certificate,omitempty"`
}

// Summary counts what a node has.
type Summary struct {
	GPUs int32 `json:"gpus"`
	// FreeGPUs counts those that are on offer and have no holder.
	FreeGPUs   int32 `json:"freeGPUs"`
	Partitions int32 `json:"partitions"`
	Claims     int32 `json:"claims"`
	// Products reads like "4x NVIDIA A30, 2x NVIDIA L4".
	// +optional
	Products string `json:"products,omitempty"`
}

// GPUStatus is one GPU as it stands.
type GPUStatus struct {
	// Name is that of the GPU's device of type "gpu".
	Name string `json:"name"`
	UUID string `json:"uuid"`
	// Attributes and Memory are those of that device, whether or not it is
	// published. Policies select by them.
	// +mapType=atomic
	Attributes map[resourceapi.QualifiedName]resourceapi.DeviceAttribute `json:"attributes"`
	Memory     resource.Quantity                                         `json:"memory"`
	// Profiles are the MIG profiles that Kerf can carve on it.
	// +listType=atomic
	// +optional
	Profiles []string `json:"profiles,omitempty"`

	MIGEnabled bool `json:"migEnabled"`
	// +listType=atomic
	// +optional
	Partitions []PartitionStatus `json:"partitions,omitempty"`
	// Holders are the prepared claims.
	// +listType=atomic
	// +optional
	Holders []Holder `json:"holders,omitempty"`
	// Drained says that kerf drain has taken the GPU out.
	// +optional
	Drained bool `json:"drained,omitempty"`

	// Problems say what is wrong with the GPU, or with its plan.
	// +listType=atomic
	// +optional
	Problems []string `json:"problems,omitempty"`
}

// ProductName is the attribute of that name, or empty.
func (g *GPUStatus) ProductName() string {
	return ptr.Deref(g.Attributes["productName"].StringValue, "")
}

// PartitionStatus is a MIG partition that exists. It is also the data that the
// plugin puts into a claim's status.devices.
type PartitionStatus struct {
	Profile        string `json:"profile"`
	PlacementStart int32  `json:"placementStart"`
	PlacementSize  int32  `json:"placementSize"`
	// UUID is the MIG UUID. It is empty unless there is exactly one compute instance.
	// +optional
	UUID string `json:"uuid,omitempty"`
	// Foreign marks a partition that Kerf did not make.
	// +optional
	Foreign bool `json:"foreign,omitempty"`
}

// Holder is a claim with one of its devices.
type Holder struct {
	ClaimReference `json:",inline"`

	Device string `json:"device"`
	// +optional
	AdminAccess bool `json:"adminAccess,omitempty"`
}

// GPUFailure is one fault of a GPU, with the claims that it reaches.
type GPUFailure struct {
	UUID string `json:"uuid"`
	// TaintKey and TaintValue are those of the fault's taint.
	TaintKey string `json:"taintKey"`
	// +optional
	TaintValue string `json:"taintValue,omitempty"`
	Message    string `json:"message"`

	// Holders leave out monitors and admin access.
	// +listType=atomic
	// +optional
	Holders []Holder `json:"holders,omitempty"`
}

// UnservableClaim is a claim with the error of its last Prepare.
type UnservableClaim struct {
	ClaimReference `json:",inline"`

	Message string `json:"message"`
}

// The conditions that the plugin sets in a claim's status.devices.
const (
	// DeviceCarved is true once a partition exists.
	DeviceCarved = "kerf.dev/Carved"
	// DeviceCarveFailed is true if it cannot be made.
	DeviceCarveFailed = "kerf.dev/CarveFailed"
)

// GPUNodeList is a list of GPUNodes.
//
// +kubebuilder:object:root=true
type GPUNodeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GPUNode `json:"items"`
}
