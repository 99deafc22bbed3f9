package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// GPUQuota limits the GPUs that a set of namespaces holds together. A whole GPU
// counts 1, and a partition or share the mean of its parts of the compute and
// the memory. A claim must fit every quota that selects its namespace.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kerf,path=gpuquotas
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Limit,type=number,JSONPath=`.spec.limit`
// +kubebuilder:printcolumn:name=Guaranteed,type=number,JSONPath=`.spec.guaranteed`
// +kubebuilder:printcolumn:name=Used,type=number,JSONPath=`.status.used`
// +kubebuilder:printcolumn:name=Borrowed,type=number,JSONPath=`.status.borrowed`
// +kubebuilder:printcolumn:name=Waiting,type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name=Namespaces,type=integer,JSONPath=`.status.namespaces`
// +kubebuilder:printcolumn:name=Valid,type=string,JSONPath=`.status.conditions[?(@.type=="Valid")].status`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type GPUQuota struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GPUQuotaSpec `json:"spec"`
	// +optional
	Status GPUQuotaStatus `json:"status,omitzero"`
}

// GPUQuotaSpec selects a team's namespaces and sets its amounts.
//
// +kubebuilder:validation:XValidation:rule="!has(self.guaranteed) || double(self.guaranteed) <= double(self.limit)",message="guaranteed is above limit; raise the limit, or lower the guarantee"
type GPUQuotaSpec struct {
	// NamespaceSelector selects namespaces by their labels. An empty one selects all.
	NamespaceSelector metav1.LabelSelector `json:"namespaceSelector"`
	// Limit is the most GPUs that they may hold, such as 4 or 0.5.
	// +kubebuilder:validation:Minimum=0
	Limit float64 `json:"limit"`
	// Guaranteed is the team's own part, which kerf-scheduler takes back for it
	// from teams that hold more than theirs. Without it, the team neither takes
	// GPUs back nor has to give any.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Guaranteed *float64 `json:"guaranteed,omitempty"`
	// Models are further limits, each on the GPUs of one model.
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=name
	// +optional
	Models []ModelLimit `json:"models,omitempty"`
}

// ModelLimit is a limit on one model of GPU.
type ModelLimit struct {
	// Name is words of the productName, in any case: H100, or A100 80GB.
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`[A-Za-z0-9]`
	Name string `json:"name"`
	// Limit is in GPUs.
	// +kubebuilder:validation:Minimum=0
	Limit float64 `json:"limit"`
}

// QuotaLabel is "true" on a Namespace that a quota selects. The controller sets
// it, and the API server asks the controller before an allocation there.
const QuotaLabel = "kerf.dev/has-gpu-quota"

// QuotaValid is a condition that is false if a quota names a model that no GPU has.
const QuotaValid = "Valid"

// GPUQuotaStatus is a team's account, which the controller derives from its claims.
type GPUQuotaStatus struct {
	// ObservedGeneration is that of the spec by which the claims were counted.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Namespaces counts those that the quota selects.
	// +optional
	Namespaces int32 `json:"namespaces"`
	// Used is the GPUs that their claims hold.
	// +optional
	Used float64 `json:"used"`
	// Borrowed is the part of that above the guarantee.
	// +optional
	Borrowed float64 `json:"borrowed"`
	// Waiting counts the pods that wait for room in this quota.
	// +optional
	Waiting int32 `json:"waiting"`
	// Models divides what is used by productName.
	// +listType=atomic
	// +optional
	Models []ModelUsage `json:"models,omitempty"`
	// Admitted are allocations that were let in a moment ago, and are not counted as used yet.
	// +listType=atomic
	// +optional
	Admitted []AdmittedClaim `json:"admitted,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// ModelUsage is an amount of one model of GPU.
type ModelUsage struct {
	// Model is a productName. It is empty for a device that is no longer published.
	Model string  `json:"model"`
	GPUs  float64 `json:"gpus"`
}

// AdmittedClaim is a claim whose allocation the API server may be writing.
type AdmittedClaim struct {
	ClaimReference `json:",inline"`
	// ResourceVersion is the claim's before the allocation.
	ResourceVersion string      `json:"resourceVersion"`
	At              metav1.Time `json:"at"`
	// +listType=atomic
	Models []ModelUsage `json:"models"`
}

// GPUQuotaList is a list of quotas.
//
// +kubebuilder:object:root=true
type GPUQuotaList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GPUQuota `json:"items"`
}
