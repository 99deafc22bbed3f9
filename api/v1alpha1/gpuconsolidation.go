package v1alpha1

import (
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ConsolidationName is the name of the only GPUConsolidation.
const ConsolidationName = "cluster"

// GPUConsolidation says which moves of pods would win GPUs back, and which the
// controller has made. The controller keeps one, named "cluster".
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=kerf
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=`.status.mode`
// +kubebuilder:printcolumn:name=In-Use,type=integer,JSONPath=`.status.summary.nodesInUse`
// +kubebuilder:printcolumn:name=To-Empty,type=integer,JSONPath=`.status.summary.nodesToEmpty`
// +kubebuilder:printcolumn:name=To-Open,type=integer,JSONPath=`.status.summary.placementsToOpen`
// +kubebuilder:printcolumn:name=Moves,type=integer,JSONPath=`.status.summary.moves`
// +kubebuilder:printcolumn:name=GPU-Hours,type=string,JSONPath=`.status.summary.gainGPUHours`
// +kubebuilder:printcolumn:name=Idle-Claims,type=integer,JSONPath=`.status.summary.idleClaims`
// +kubebuilder:printcolumn:name=Fenced,type=string,JSONPath=`.status.inProgress.fenced`
// +kubebuilder:printcolumn:name=Halted-By,type=string,JSONPath=`.status.halted.pod`
// +kubebuilder:printcolumn:name=Planned,type=date,JSONPath=`.status.plannedAt`
// +kubebuilder:printcolumn:name=Error,type=string,JSONPath=`.status.error`
type GPUConsolidation struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Status GPUConsolidationStatus `json:"status,omitzero"`
}

// ConsolidationMode says how far the controller goes.
type ConsolidationMode string

// The modes.
const (
	ConsolidationOff    ConsolidationMode = "off"
	ConsolidationReport ConsolidationMode = "report"
	ConsolidationAct    ConsolidationMode = "act"
)

// GPUConsolidationStatus is the latest plan, and the record of moves.
type GPUConsolidationStatus struct {
	Mode ConsolidationMode `json:"mode"`
	// Error is why the last round failed. The rest may then be out of date.
	// +optional
	Error string `json:"error,omitempty"`
	// Halted is the move after which a workload was not ready. No step is taken
	// until it is ready again, or this field is removed.
	// +optional
	Halted *RecentMove `json:"halted,omitempty"`
	// PlannedAt is when the plan was made. It is rewritten with any other change,
	// and every ten minutes while the plan stays the same.
	// +optional
	PlannedAt metav1.Time `json:"plannedAt,omitzero"`
	// StaleAt is when PlannedAt will have been rewritten, unless the controller is
	// down, fails or follows a step.
	// +optional
	StaleAt metav1.Time `json:"staleAt,omitzero"`
	// Interval is the time between plans, by which one may lag behind the cluster.
	// +optional
	Interval metav1.Duration `json:"interval,omitzero"`
	// +optional
	Summary ConsolidationSummary `json:"summary"`
	// Steps are the best eight at most, best first.
	// +optional
	Steps []ConsolidationStep `json:"steps,omitempty"`
	// PassedOver are the best five steps that there was room for, but that a rule forbade.
	// +optional
	PassedOver []PassedOverStep `json:"passedOver,omitempty"`
	// Partial says that the search stopped at its bound on work.
	// +optional
	Partial bool `json:"partial,omitempty"`
	// Unmovable counts the GPU pods that must stay, by reason.
	// +optional
	Unmovable []UnmovablePods `json:"unmovable,omitempty"`
	// Stuck names, for the first 20 nodes whose pods are all movable but that cannot be emptied, a pod that has nowhere to go.
	// +optional
	Stuck []StuckPod `json:"stuck,omitempty"`
	// Emptying is the node on which a step has left pods for further steps. Those come first, and
	// kerf-scheduler puts a new pod there only if it fits on no other node in use.
	// +optional
	Emptying string `json:"emptying,omitempty"`
	// Warnings are the first ten of: a halt, prices and cold starts that cannot be
	// read, why replacements would not start, and why nothing is moved for a gang.
	// +optional
	Warnings []string `json:"warnings,omitempty"`
	// IdleClaims are the 100 held claims that have done no work for longest.
	// +optional
	IdleClaims []IdleClaim `json:"idleClaims,omitempty"`
	// InProgress is the step whose replacements are not ready yet.
	// +optional
	InProgress *StepInProgress `json:"inProgress,omitempty"`
	// RecentMoves are the last day's and all failed ones, oldest first. The hourly limit, the cooldown and the ban on
	// repeating a failed move rest on them.
	// +optional
	RecentMoves []RecentMove `json:"recentMoves,omitempty"`
}

// ConsolidationSummary adds up the steps.
type ConsolidationSummary struct {
	// NodesInUse have a claim on some GPU.
	NodesInUse       int32 `json:"nodesInUse"`
	NodesToEmpty     int32 `json:"nodesToEmpty"`
	PlacementsToOpen int32 `json:"placementsToOpen"`
	Moves            int32 `json:"moves"`
	// GainGPUHours is what the steps gain, before their cost.
	GainGPUHours resource.Quantity `json:"gainGPUHours"`
	// IdleClaims counts those that are not listed, too.
	IdleClaims int32 `json:"idleClaims"`
}

// ConsolidationStep is moves off one node that are of use only together.
type ConsolidationStep struct {
	// Goal is EmptyNode, OpenPlacement or MakeRoom.
	Goal string `json:"goal"`
	Node string `json:"node"`
	// For is the namespace/name of the pod that a placement is opened for. For a gang it is "gang namespace/name".
	// +optional
	For string `json:"for,omitempty"`
	// Frees is the node that can be emptied once MakeRoom has made room for its pods.
	// +optional
	Frees string        `json:"frees,omitempty"`
	Moves []PlannedMove `json:"moves"`
	// LaterMoves counts the pods that further steps must move to empty the node, or off any node for a gang. The gain and the cost include them.
	// +optional
	LaterMoves int32 `json:"laterMoves,omitempty"`
	// GainGPUHours is what the step wins in an hour, with GPUs weighed by their price.
	GainGPUHours resource.Quantity `json:"gainGPUHours"`
	// CostGPUHours is what the cold starts lose.
	CostGPUHours resource.Quantity `json:"costGPUHours"`
}

// PlannedMove is one eviction.
type PlannedMove struct {
	// Pod is a namespace/name.
	Pod string `json:"pod"`
	// To is the node that the replacement is to get.
	To string `json:"to"`
}

// PassedOverStep is a step that is not taken.
type PassedOverStep struct {
	ConsolidationStep `json:",inline"`
	// Reason is DisruptionBudget, NotWorthColdStart, NeededSoon, TooManyMoves or MoveLimit.
	Reason string `json:"reason"`
	// Budget is the namespace/name of the PodDisruptionBudget, if that is the reason.
	// +optional
	Budget string `json:"budget,omitempty"`
}

// UnmovablePods are the pods that stay for one reason.
type UnmovablePods struct {
	Reason string `json:"reason"`
	Count  int32  `json:"count"`
	// Examples are the first three, as namespace/name.
	Examples []string `json:"examples"`
}

// StuckPod is a movable pod that has nowhere to go.
type StuckPod struct {
	// Pod is a namespace/name.
	Pod  string `json:"pod"`
	Node string `json:"node"`
	// Reason is what stops it on the node where it gets furthest: NoNodeSuits, NoCapableDevice, NoGPURoom, NoCPUOrMemory,
	// NoOtherResource, NoPodSlot, RecentlyLeft, RoomPromised, NotWithOthers or SchedulerRefuses.
	Reason string `json:"reason"`
	// Message says that in words, which for SchedulerRefuses are the filters' own.
	Message string `json:"message"`
}

// IdleClaim holds devices and does no work on any of them.
type IdleClaim struct {
	ClaimReference `json:",inline"`
	Node           string      `json:"node"`
	IdleSince      metav1.Time `json:"idleSince"`
}

// StepInProgress waits for its replacements.
type StepInProgress struct {
	ConsolidationStep `json:",inline"`
	StartedAt         metav1.Time `json:"startedAt"`
	// Fenced is the node, for as long as its fence stands.
	// +optional
	Fenced string `json:"fenced,omitempty"`
	// BoundBy is when the fence and the bookings end at the latest.
	// While a move is Waiting, they last until ReadyBy. Each turn sets both anew.
	// +optional
	BoundBy metav1.Time `json:"boundBy,omitzero"`
	// ReadyBy is when a replacement that is not ready has failed.
	// +optional
	ReadyBy metav1.Time `json:"readyBy,omitzero"`
}

// MoveOutcome is what came of an eviction.
type MoveOutcome string

// The outcomes.
const (
	// MoveWaiting has its booking, and is evicted once the replica before it has been replaced.
	MoveWaiting    MoveOutcome = "Waiting"
	MoveInProgress MoveOutcome = "InProgress"
	// MoveReplaced has a replacement that is ready where the plan said.
	MoveReplaced MoveOutcome = "Replaced"
	// MoveMissed has one that is ready elsewhere.
	MoveMissed MoveOutcome = "Missed"
	// MoveNotReady has one that was bound, and failed or was not ready in time.
	MoveNotReady MoveOutcome = "NotReady"
	// MoveTimedOut has none that was bound in time.
	MoveTimedOut MoveOutcome = "TimedOut"
	// MoveAbandoned was not followed to its end: the mode changed, or the workload wanted no replacement.
	MoveAbandoned MoveOutcome = "Abandoned"
)

// Failed says that the workload is not to be moved again.
func (o MoveOutcome) Failed() bool { return o == MoveMissed || o == MoveNotReady || o == MoveTimedOut }

// Booking is the place that kerf-scheduler keeps for a replacement, and gives it.
type Booking struct {
	Devices []BookedDevice `json:"devices"`
	// Vacated are the evicted pod's devices. If the place has gone, the replacement gets none less capable.
	Vacated []string `json:"vacated"`
	// Priority is the pod's. One with a higher may take the place.
	Priority int32 `json:"priority"`
}

// BookedDevice is a device of the planned node.
type BookedDevice struct {
	Name string `json:"name"`
	// Share is what is booked of a device that claims share.
	// +optional
	Share map[resourceapi.QualifiedName]resource.Quantity `json:"share,omitempty"`
}

// RecentMove is an eviction. It is recorded before it is made.
type RecentMove struct {
	// Pod is a namespace/name.
	Pod    string    `json:"pod"`
	PodUID types.UID `json:"podUID"`
	// OwnerUID is that of the pod's controller.
	OwnerUID types.UID `json:"ownerUID"`
	// Owner is that controller's kind/name.
	// +optional
	Owner string `json:"owner,omitempty"`
	From  string `json:"from"`
	// PlannedTo is the node that the plan gave the replacement.
	// +optional
	PlannedTo string `json:"plannedTo,omitempty"`
	// Booking is dropped when the move ends.
	// +optional
	Booking *Booking `json:"booking,omitempty"`
	// To is where the replacement was bound.
	// +optional
	To string `json:"to,omitempty"`
	// For is as in the step.
	// +optional
	For string      `json:"for,omitempty"`
	At  metav1.Time `json:"at"`
	// Outcome is InProgress, Replaced or Abandoned; or Missed, NotReady or TimedOut, which are failures.
	// It is Waiting until the pod's turn has come.
	Outcome MoveOutcome `json:"outcome"`
	// Message says what went wrong.
	// +optional
	Message string `json:"message,omitempty"`
}

// GPUConsolidationList is a list of GPUConsolidations.
//
// +kubebuilder:object:root=true
type GPUConsolidationList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []GPUConsolidation `json:"items"`
}
