package v1alpha1

import (
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// GPUPolicy says how a set of GPUs is offered. One policy governs each GPU: of
// those that select it, one that withholds it, or else the one of highest
// priority, or else the first by name.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kerf
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Priority,type=integer,JSONPath=`.spec.priority`
// +kubebuilder:printcolumn:name=Selected,type=integer,JSONPath=`.status.selectedGPUs`
// +kubebuilder:printcolumn:name=Governed,type=integer,JSONPath=`.status.governedGPUs`
// +kubebuilder:printcolumn:name=Valid,type=string,JSONPath=`.status.conditions[?(@.type=="Valid")].status`
// +kubebuilder:printcolumn:name=Conflict,type=string,JSONPath=`.status.conditions[?(@.type=="Conflict")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type GPUPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GPUPolicySpec `json:"spec"`
	// +optional
	Status GPUPolicyStatus `json:"status,omitzero"`
}

// GPUPolicySpec selects GPUs and sets how they are offered.
type GPUPolicySpec struct {
	// NodeSelector selects nodes by their labels. Without it, all are selected.
	// +optional
	NodeSelector *metav1.LabelSelector `json:"nodeSelector,omitempty"`
	// Selectors must all be true of a GPU. They are a claim's selectors, and see
	// the GPU as its device of type "gpu", with its capacity "memory".
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	// +optional
	Selectors []resourceapi.DeviceSelector `json:"selectors,omitempty"`
	// Priority decides between policies that select one GPU. The highest wins.
	// +kubebuilder:default=0
	// +optional
	Priority int32 `json:"priority,omitempty"`

	GPUSettings `json:",inline"`
}

// Form is a way in which a GPU can be claimed: a device's type attribute.
// +kubebuilder:validation:Enum=gpu;mig;shared;mps
type Form string

// The forms.
const (
	FormWhole  Form = "gpu"
	FormMIG    Form = "mig"
	FormShared Form = "shared"
	FormMPS    Form = "mps"
)

// ProfileName is the name of a MIG profile, such as 1g.10gb or 1g.10gb+me.
// +kubebuilder:validation:MaxLength=32
// +kubebuilder:validation:Pattern=`^[0-9]+g\.[0-9]+gb([-+][a-z.]+)?$`
type ProfileName string

// GPUSettings say how one GPU is offered. The zero value offers everything.
type GPUSettings struct {
	// Withheld offers the GPU to no new claim, whatever that tolerates.
	// +optional
	Withheld bool `json:"withheld,omitempty"`
	// Forms are those to offer. Without it, all are.
	// +kubebuilder:validation:MinItems=1
	// +listType=set
	// +optional
	Forms []Form `json:"forms,omitempty"`
	// Profiles are the MIG profiles to offer. Without it, all are.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +listType=set
	// +optional
	Profiles []ProfileName `json:"profiles,omitempty"`
	// Shares is how many claims may share the GPU: 48 unless set, and never
	// more than that under MPS.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	// +optional
	Shares int32 `json:"shares,omitempty"`
	// KeepReady lists partitions that each GPU keeps carved, held or not,
	// while no claim needs the room for something else.
	// +kubebuilder:validation:MaxItems=8
	// +listType=map
	// +listMapKey=profile
	// +optional
	KeepReady []ReadyPartitions `json:"keepReady,omitempty"`
	// FixedLayout carves no partition but those of keepReady, so that no other
	// takes their room. They and the whole GPU get the attribute fixedLayout.
	// +optional
	FixedLayout bool `json:"fixedLayout,omitempty"`
	// BindingConditions binds a pod only once its partitions exist, and sends
	// it elsewhere if they cannot be carved. Such pods need the controller.
	// +optional
	BindingConditions bool `json:"bindingConditions,omitempty"`
	// MemoryLimits says what happens to a container that uses more GPU memory
	// than its share has. Enforce, the default, refuses the memory or stops the
	// container. Report only raises the Event and counts it.
	// +optional
	MemoryLimits MemoryLimits `json:"memoryLimits,omitempty"`

	// OnFault says what happens to the pods on a GPU that has failed. With Keep,
	// the default, they stay. Evict evicts those that a controller will recreate.
	// +optional
	OnFault FaultAction `json:"onFault,omitempty"`
}

// FaultAction is what happens to the pods on a GPU that has failed.
// +kubebuilder:validation:Enum=Keep;Evict
type FaultAction string

// The actions on a fault.
const (
	OnFaultKeep  FaultAction = "Keep"
	OnFaultEvict FaultAction = "Evict"
)

// MemoryLimits is how shares are held to their memory.
// +kubebuilder:validation:Enum=Enforce;Report
type MemoryLimits string

// The ways to hold shares to their memory.
const (
	MemoryLimitsEnforce MemoryLimits = "Enforce"
	MemoryLimitsReport  MemoryLimits = "Report"
)

// ReadyPartitions is a number of partitions of one profile.
type ReadyPartitions struct {
	Profile ProfileName `json:"profile"`
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8
	Count int32 `json:"count"`
}

// MemoryExceededReason is that of a pod's Event when a container has used more than its share.
const MemoryExceededReason = "GPUMemoryExceeded"

// The conditions of a GPUPolicy.
const (
	// PolicyValid is false if the policy cannot be applied as written, to some
	// GPU or to all.
	PolicyValid = "Valid"
	// PolicyConflict is true if the policy selects GPUs that another selects too.
	PolicyConflict = "Conflict"
	// PolicyEvictionsHalted is true while so many GPUs have failed that no pod is
	// evicted. Only a policy with onFault: Evict has it.
	PolicyEvictionsHalted = "EvictionsHalted"
)

// GPUPolicyStatus says what a policy has come to.
type GPUPolicyStatus struct {
	// SelectedGPUs counts the GPUs that the policy selects.
	// +optional
	SelectedGPUs int32 `json:"selectedGPUs"`
	// GovernedGPUs counts those for which no other policy wins.
	// +optional
	GovernedGPUs int32 `json:"governedGPUs"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// GPUPolicyList is a list of policies.
//
// +kubebuilder:object:root=true
type GPUPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []GPUPolicy `json:"items"`
}
