package gang

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// Host is the level of single nodes. It is the narrowest of every topology, listed or not.
const Host = "kubernetes.io/hostname"

// Domain is the nodes that agree on a level's label and on all wider ones.
type Domain struct {
	// Level is a label, and Value what the nodes have for it. Both are empty for the whole cluster.
	Level, Value string
	// Depth grows with each narrower level. It is 0 for the whole cluster.
	Depth int
	// Nodes are indexes, with neighbours side by side.
	Nodes []int

	parent   *Domain
	children []*Domain
	// The domain and those within it are Topology.domains[id:end].
	id, end int
}

func (d *Domain) String() string {
	switch d.Level {
	case "":
		return "the cluster"
	case Host:
		return "node " + d.Value
	}
	return d.Level + "=" + d.Value
}

// Parent is nil for the whole cluster.
func (d *Domain) Parent() *Domain { return d.parent }

func (d *Domain) contains(other *Domain) bool { return d.id <= other.id && other.id < d.end }

// Topology is a tree of domains. It does not change.
type Topology struct {
	// domains are in depth-first order, and hosts by node.
	domains, hosts []*Domain
}

// NewTopology takes levels from the widest to the narrowest. A node that lacks a level's label is in no domain of that level.
func NewTopology(levels, nodes []string, label func(node int, level string) string) *Topology {
	type key struct {
		parent       *Domain
		level, value string
	}
	root, known := &Domain{}, map[key]*Domain{}
	t := &Topology{hosts: make([]*Domain, len(nodes))}
	within := func(parent *Domain, level, value string, depth int) *Domain {
		d := &Domain{Level: level, Value: value, Depth: depth, parent: parent}
		parent.children = append(parent.children, d)
		return d
	}
	for node, name := range nodes {
		at := root
		for i, level := range levels {
			k := key{at, level, label(node, level)}
			if k.value == "" || level == Host {
				continue
			}
			if known[k] == nil {
				known[k] = within(at, level, k.value, i+1)
			}
			at = known[k]
		}
		t.hosts[node] = within(at, Host, name, len(levels)+1)
		t.hosts[node].Nodes = []int{node}
	}
	t.number(root)
	return t
}

func (t *Topology) number(d *Domain) {
	d.id, t.domains = len(t.domains), append(t.domains, d)
	// Shorter names go first, so that rack-9 is next to rack-10.
	slices.SortStableFunc(d.children, func(a, b *Domain) int {
		return cmp.Or(cmp.Compare(a.Depth, b.Depth), cmp.Compare(len(a.Value), len(b.Value)), cmp.Compare(a.Value, b.Value))
	})
	for _, child := range d.children {
		t.number(child)
		d.Nodes = append(d.Nodes, child.Nodes...)
	}
	d.end = len(t.domains)
}

func (t *Topology) root() *Domain { return t.domains[0] }

// Domains lists those of one level.
func (t *Topology) Domains(level string) []*Domain {
	return slices.DeleteFunc(slices.Clone(t.domains), func(d *Domain) bool { return d.Level != level })
}

// Around returns the narrowest domain that has all of some nodes.
func (t *Topology) Around(nodes ...int) *Domain {
	if len(nodes) == 0 {
		return t.root()
	}
	d := t.hosts[nodes[0]]
	for _, node := range nodes {
		for !d.contains(t.hosts[node]) {
			d = d.parent
		}
	}
	return d
}

// opennessWeight is below that of starting on an empty node, so that a pod does not do that for the sake of a domain.
const opennessWeight = 0.004

// Openness is a waste to add to a lone pod's on each node. It is nil without domains. Such pods gather in
// the first domains that are in use, and leave others whole. To follow the fullest would scatter them, as
// those change with each gang, and one pod that stays is enough to keep a domain from a gang that needs all of it.
func (t *Topology) Openness(nodes []*placement.Node) []float64 {
	if len(t.domains) == len(t.hosts)+1 {
		return nil
	}
	inUse := make([]bool, len(t.domains))
	for node, n := range nodes {
		if d := t.hosts[node].parent; !inUse[d.id] && n.FreeGPU() < placement.Whole*len(n.GPUs) {
			for ; d != nil; d = d.parent {
				inUse[d.id] = true
			}
		}
	}
	openness := make([]float64, len(nodes))
	for node, host := range t.hosts {
		// Each wider domain that the pod would be the first to use adds half as much as the last.
		opened := 0.0
		for d, part := host.parent, 1.0; d.parent != nil && !inUse[d.id]; d, part = d.parent, part/2 {
			opened += part
		}
		openness[node] = opennessWeight * max(opened, float64(host.parent.id)/float64(len(t.domains)))
	}
	return openness
}
