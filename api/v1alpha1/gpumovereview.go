package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// GPUMoveReview is where the controller asks kerf-scheduler whether the replacements of
// pods would pass its filters. There is one, named "cluster", and only those two write it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
type GPUMoveReview struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec GPUMoveReviewSpec `json:"spec"`
	// +optional
	Status GPUMoveReviewStatus `json:"status,omitzero"`
}

// GPUMoveReviewSpec has the controller's questions.
type GPUMoveReviewSpec struct {
	// Interval is how often the scheduler checks that its answers still hold.
	Interval metav1.Duration `json:"interval"`
	// Nodes are those to which a pod might be moved.
	// +optional
	Nodes []string `json:"nodes,omitempty"`
	// Trials are the planned steps, and the steps that were refused before.
	// +optional
	Trials []Trial `json:"trials,omitempty"`
}

// Trial is moves that are tried in order. No trial sees another's moves.
type Trial struct {
	// ID changes with the moves.
	ID      string      `json:"id"`
	AskedAt metav1.Time `json:"askedAt"`
	Moves   []TrialMove `json:"moves"`
}

// TrialMove puts a pod's replacement, or a pending pod, on a node.
type TrialMove struct {
	PlannedMove `json:",inline"`
	// Turn is the same for pods that are evicted together.
	// +optional
	Turn int32 `json:"turn,omitempty"`
	// Replacement has what filters read of the previewed pod. Without it, the replacement is taken to be like the pod.
	// +optional
	Replacement *runtime.RawExtension `json:"replacement,omitempty"`
}

// GPUMoveReviewStatus has the scheduler's answers.
type GPUMoveReviewStatus struct {
	// ObservedGeneration is that of the spec that was answered.
	ObservedGeneration int64 `json:"observedGeneration"`
	// Refusals are the moves that would not pass. All others would.
	// +optional
	Refusals []MoveRefusal `json:"refusals,omitempty"`
}

// MoveRefusal is a move of a trial that a filter refuses.
type MoveRefusal struct {
	// Trial is an ID.
	Trial string `json:"trial"`
	// Pod is a namespace/name.
	Pod string `json:"pod"`
	// Nodes has a bit for each of the spec's nodes that would refuse the pod at that point, the lowest bit of the first byte first.
	Nodes []byte `json:"nodes"`
	// Message counts those nodes by reason, in the filters' words.
	Message string `json:"message"`
}

// Refuses says whether the node with that index in the spec is one of Nodes.
func (r *MoveRefusal) Refuses(node int) bool {
	return node/8 < len(r.Nodes) && r.Nodes[node/8]&(1<<(node%8)) != 0
}

// AddNode adds the node with that index in the spec to Nodes.
func (r *MoveRefusal) AddNode(node int) {
	for len(r.Nodes) <= node/8 {
		r.Nodes = append(r.Nodes, 0)
	}
	r.Nodes[node/8] |= 1 << (node % 8)
}

// GPUMoveReviewList is a list of GPUMoveReviews.
//
// +kubebuilder:object:root=true
type GPUMoveReviewList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GPUMoveReview `json:"items"`
}
