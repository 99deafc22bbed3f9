package consolidate

import "github.com/kerf-gpu/kerf/internal/placement"

// Plan is what to do now.
type Plan struct {
	// Steps are best first. None uses another's room or node.
	Steps []Step
	// PassedOver are the best few steps that there was room for, but that a rule forbade.
	PassedOver []PassedOver
	// Stuck has a pod for each node that was tried, holds only movable pods, and cannot be emptied. It is in the nodes' order.
	Stuck []Stuck
	// Unopened has the gangs for which no moves were found.
	Unopened []Unopened
	// Partial is set if the search stopped at its bound on work.
	Partial bool
}

// Goal is what a step is for.
type Goal string

const (
	// EmptyNode leaves a node without GPU pods.
	EmptyNode Goal = "EmptyNode"
	// OpenPlacement makes room for a pending request or gang.
	OpenPlacement Goal = "OpenPlacement"
	// MakeRoom opens a placement for a running pod, so that a later step can empty that pod's node.
	MakeRoom Goal = "MakeRoom"
)

// Step is moves off one node that are of use only together.
type Step struct {
	Goal Goal
	// Pending is the ID of the request or gang that an OpenPlacement is for.
	Pending string
	// Seats are where a gang's members would start after all of its moves.
	Seats []Seat
	// Frees is the node that a MakeRoom is for.
	Frees string
	// FreeingMoves would then empty that node. They bind nobody.
	FreeingMoves []Move
	// Fence must hold from before the first eviction until the last replacement is placed.
	Fence Fence
	// Moves are in the order in which to evict, the largest first.
	Moves []Move
	// LaterMoves are what further steps must move to empty the node, or off any node for a gang. Their places bind nobody yet.
	LaterMoves []Move
	// Gain and Cost are in GPU-hours, and include those further steps, or all that a MakeRoom is for.
	Gain, Cost float64
}

// Seat is a member's node. It binds nobody.
type Seat struct{ Pod, Node string }

// Unopened is a gang that does not fit, and that moves would not help.
type Unopened struct {
	Gang string
	// Pod is one in its way that has nowhere to go, if the search got that far.
	Pod string
}

// Fence is where no replacement may land.
type Fence struct {
	Node string
	// GPUs are indexes in the node's state, or nil for the whole node.
	GPUs []int
}

// Move is one eviction.
type Move struct {
	Pod string
	// To and Picks are the replacement's place, which binds the scheduler.
	// To equals From only if the fence is around other GPUs of the node.
	From, To string
	Picks    []placement.Pick
}

// Reason is why a step was passed over.
type Reason string

const (
	// NotWorthColdStart is for a step that gains no more than it costs.
	NotWorthColdStart Reason = "NotWorthColdStart"
	// NeededSoon is for an emptying that leaves too little spare for its moves, while pods keep coming.
	NeededSoon Reason = "NeededSoon"
	// TooManyMoves is for an opening of more moves than one step may have.
	TooManyMoves Reason = "TooManyMoves"
	// DisruptionBudget is for a step of more evictions than a budget allows.
	DisruptionBudget Reason = "DisruptionBudget"
	// MoveLimit is for a step of more moves than are left.
	MoveLimit Reason = "MoveLimit"
)

// PassedOver is a step that is not to be taken.
type PassedOver struct {
	Step
	Reason Reason
	// Budget names the one that forbids the step, if that is the reason.
	Budget string
}
