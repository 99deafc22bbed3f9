package explain

import (
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// Gang is the answer about the pods with which an object's must start.
type Gang struct {
	// Marker is the API group whose words join the members.
	Marker gangs.Kind `json:"marker"`
	Name   string     `json:"name"`
	// Scheduler is absent if admission has yet to choose it.
	Scheduler string `json:"scheduler,omitempty"`
	// Min members must start together. Placed have a node, and Waiting have none or are yet to be created.
	Min     int `json:"min"`
	Placed  int `json:"placed"`
	Waiting int `json:"waiting"`
	// Required is the node label of which all must have one value.
	Required string `json:"required,omitempty"`
	// Verdict is absent if the object does not wait, or is judged alone.
	Verdict Verdict `json:"verdict,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	// Progress is there if the scheduler is about to start it.
	Progress Progress `json:"progress,omitempty"`
	// Domain is the narrowest in which it fits, or else that of the placed members.
	Domain *Domain `json:"domain,omitempty"`
	// Shortage is there if room is what it lacks.
	Shortage *Shortage `json:"shortage,omitempty"`
}

// Domain is the nodes that have one value of a label. Both are absent for the whole cluster.
type Domain struct {
	Level string `json:"level,omitempty"`
	Value string `json:"value,omitempty"`
}

func domainOf(d *gang.Domain) *Domain {
	if d == nil {
		return nil
	}
	return &Domain{Level: d.Level, Value: d.Value}
}

func (d *Domain) String() string { return (&gang.Domain{Level: d.Level, Value: d.Value}).String() }

// Shortage says what a gang lacks.
type Shortage struct {
	// Nearest is absent if no node has the required label.
	Nearest *Domain `json:"nearest,omitempty"`
	// Wanted, Room and Lacks count the kind of member of which Nearest lacks most.
	Wanted int `json:"wanted"`
	Room   int `json:"room"`
	Lacks  int `json:"lacks"`
	// Nodes are a few of those in Nearest that lack room, and MoreNodes counts the others.
	Nodes     []FullNode `json:"nodes"`
	MoreNodes int        `json:"moreNodes"`
	// IfEmpty is where it would fit if all other pods ended. It is absent if it would fit nowhere.
	IfEmpty *Domain `json:"ifEmpty,omitempty"`
	// PassingTaints would have to be lifted too, which Kerf does by itself.
	PassingTaints []string `json:"passingTaints,omitempty"`
	// NoNode says why no node has the devices for even one member, if none has.
	NoNode string `json:"noNode,omitempty"`
	// Wider is where it would fit now, if it did not require its level.
	Wider *Domain `json:"wider,omitempty"`
}

// FullNode is a node that takes fewer members than it might.
type FullNode struct {
	Name   string `json:"name"`
	Room   int    `json:"room"`
	Reason string `json:"reason"`
	// Holders have its GPUs, if that is the reason.
	Holders []string `json:"holders"`
}
