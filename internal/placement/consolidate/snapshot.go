// Package consolidate plans a few moves of pods that would empty a node, or
// open a placement for a pending request or gang. A plan depends on its snapshot alone:
// the package has no client and no clock. The controller's mover carries plans out.
package consolidate

import (
	"time"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// DefaultMovesPerStep stands in for a Snapshot.MovesPerStep of zero.
const DefaultMovesPerStep = 8

// Snapshot is a cluster at one moment. Planning changes nothing of it but what
// the mix and the boards remember, so those must not be in use elsewhere.
type Snapshot struct {
	// Nodes include the empty ones, which pending pods may take.
	Nodes []Node
	// Pending are served in this order, and before any node is emptied.
	Pending []Pending
	// Gangs are served in this order, too.
	Gangs []Gang
	// Budgets has the disruptions that each budget still allows, by its name.
	// One that is missing allows none.
	Budgets map[string]int
	// Mix may be nil if nothing is known of it.
	Mix *placement.Mix
	// MovesLeft is the most moves that the plan may have.
	MovesLeft int
	// MovesPerStep is the most moves that one step may have. A node with more pods is emptied over several steps.
	MovesPerStep int
	// Interval is the time between plans. If it is zero, the cluster counts as still, whatever the nodes' QuietFor.
	Interval time.Duration
	// Admits, if set, has the last word on a pod's place, given the earlier moves off its
	// node or for the same gang. It is for rules between pods, such as affinity, which RunsOn cannot judge.
	Admits func(pod, node string, earlier []Move) bool
	// StepsOnly spares the work of finding what was passed over, and what is stuck.
	StepsOnly bool
}

// Node is a machine and the GPU pods on it.
type Node struct {
	Name string
	// State holds the picks and resources of all of Pods, and of anything else.
	State *placement.Node
	// Free is what all of the node's pods leave of its other resources.
	Free Scalars
	// Price is in any one unit for all nodes. Zero stands for the mean price of as many GPUs.
	Price float64
	// Closed is set if the node takes no new pods.
	Closed bool
	// Pinned is set if the node stays in use even without its Pods.
	Pinned bool
	// Begun is set if an earlier step left pods here for later. The node is then the first to be emptied, and is sent no pods.
	Begun bool
	// QuietFor is the age of the newest of its Pods.
	QuietFor time.Duration
	Pods     []Pod
}

// Pod holds devices. One that shares them with another pod must not be Movable.
type Pod struct {
	ID      string
	Request *placement.Request
	Picks   []placement.Pick
	// Scalars are what it takes of a node's Free, its pod slot included.
	Scalars Scalars
	Movable bool
	// ColdStart is how long its replacement takes to get as far as it has.
	ColdStart time.Duration
	// RunsOn says whether its replacement may run on a node. Nil allows all.
	RunsOn func(node string) bool
	// Budgets names the disruption budgets that cover it.
	Budgets []string
	// MovedFrom names the nodes on which it, or a pod that it replaces, was
	// evicted by earlier plans. It is not sent to those.
	MovedFrom []string
}

// Pending is a pod that waits for a place.
type Pending struct {
	ID      string
	Request *placement.Request
	Scalars Scalars
	// RunsOn says whether it may run on a node. Nil allows all.
	RunsOn func(node string) bool
	// NoOpening is set if it keeps the room that there is, but nothing is moved for it.
	NoOpening bool
}
