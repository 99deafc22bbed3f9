package gang

import (
	"time"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// Problem is a gang, and the cluster at one moment. Nodes are named by their indexes.
type Problem struct {
	Topology *Topology
	Nodes    []*placement.Node
	// Kept is set aside for others. It may overlap what victims hold.
	Kept   []Holding
	Shapes []Shape
	// Required is the level of which one domain must have all members but the loose. It may be empty.
	Required string
	// Near has the nodes of the members that are placed already. The others go as near to the first as they can.
	Near []int
	// Waited is the time since the gang came. Only Hold and Declines look at it.
	Waited time.Duration
	// Limit, if set, has the last word on how many members a node takes.
	Limit func(Question) int
	Mix   *placement.Mix
	// GiveUp, if set, is asked now and then. Once it says yes, nodes that have not been looked at have no room.
	GiveUp func() bool
}

// Shape is members that are alike.
type Shape struct {
	Count int
	// Requests are alternatives, the preferred first.
	Requests []*placement.Request
	// Loose members need not be close to the others, as a launcher without GPUs need not.
	Loose bool
	// Allows rules out nodes, and must be quick. Nil allows all.
	Allows func(node int) bool
	// Opaque says on which nodes only Limit can judge the members' devices. It may be nil.
	Opaque func(node int) bool
}

// Question asks how many members of a shape a node takes, up to Most.
type Question struct {
	Shape, Node, Most int
	// State is the node once the victims in Without have left, and members of the shapes in Beside have come.
	State           *placement.Node
	Without, Beside []int
}

// Holding is a part of a node.
type Holding struct {
	Node int
	placement.Resources
	Picks []placement.Pick
}

// Plan has a seat for each member.
type Plan struct {
	// Domain is the narrowest that has all but the loose members, with those of Near.
	Domain *Domain
	// Seats are by shape. Neighbours in a list are neighbours in the topology.
	Seats [][]Holding
}

// Shortfall says why there is no plan.
type Shortfall struct {
	// Domain came nearest of those that the gang may use. It is nil if no node has the required level's label.
	Domain *Domain
	// Shape is the one of which it lacks most, and Room how many of those it takes.
	Shape, Room int
	// Together says that each shape has room by itself, but not beside the others.
	Together bool
}
