package replay

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// plainNode keeps its own books, with none of placement's code.
type plainNode struct {
	model string
	free  placement.Resources
	gpus  []plainGPU
}

type plainGPU struct {
	taken      int
	partitions []gpu.Partition
}

func (n *plainNode) hasRoom(s shape) bool {
	room := 0
	for _, g := range n.gpus {
		if s.profile == "" && len(g.partitions) == 0 && g.taken+s.size <= placement.Whole {
			room++
		}
		held := slices.Clone(g.partitions)
		for _, p := range h100Partitions {
			if room < s.devices && n.model == migModel && g.taken == 0 && p.Profile == s.profile && h100.Fits(p, held) {
				held = append(held, p)
				room++
			}
		}
	}
	return room >= s.devices && s.allows(n.model) && s.MilliCPU <= n.free.MilliCPU && s.Memory <= n.free.Memory
}

// take says whether the picks are what the pod asked for, and were free.
func (n *plainNode) take(s shape, picks []placement.Pick) bool {
	sound := n.hasRoom(s) && len(picks) == s.devices
	n.free = n.free.Minus(s.Resources)
	for i, pick := range picks {
		g := &n.gpus[pick.GPU]
		if s.profile == "" {
			g.taken += s.size
			sound = sound && g.taken <= placement.Whole && len(g.partitions) == 0 && !slices.Contains(picks[:i], pick)
			continue
		}
		p := h100Partitions[pick.Device-firstPartition]
		sound = sound && p.Profile == s.profile && g.taken == 0 && h100.Fits(p, g.partitions)
		g.partitions = append(g.partitions, p)
	}
	return sound
}

func (n *plainNode) giveBack(s shape, picks []placement.Pick) {
	n.free.MilliCPU += s.MilliCPU
	n.free.Memory += s.Memory
	for _, pick := range picks {
		if g := &n.gpus[pick.GPU]; s.profile == "" {
			g.taken -= s.size
		} else {
			g.partitions = slices.DeleteFunc(g.partitions, func(p gpu.Partition) bool { return p == h100Partitions[pick.Device-firstPartition] })
		}
	}
}

func randomTrace(t *testing.T, random *rand.Rand) *Trace {
	oneOf := func(values ...string) string { return values[random.IntN(len(values))] }
	nodes, pods := "first,32,32,2,H100\n", ""
	for i := range 4 {
		nodes += fmt.Sprintf("n%d,%d,%d,%d,%s\n", i, 4+random.IntN(30), 4+random.IntN(30), random.IntN(5), oneOf("H100", "T4", "L4"))
	}
	for range 16 {
		size := oneOf("1000,%s", fmt.Sprintf("%d,%%s", 1+random.IntN(999)), ",%s,"+h100.Profiles[random.IntN(len(h100.Profiles))].Name)
		pods += fmt.Sprintf("p,%d,%d,%s,"+size+"\n", random.IntN(6), random.IntN(6), oneOf("1", "1", "1", "2", "3"), oneOf("", "", "T4", "H100|L4"))
	}
	trace, err := readRows(t, nodes, pods+"no-gpu,5,5,0\n")
	must(t, err)
	return trace
}

func TestEveryPolicyPlacesExactlyWhatFits(t *testing.T) {
	for _, policy := range Policies {
		placed, refused := 0, 0
		for seed := range uint64(12) {
			random := rand.New(rand.NewPCG(seed, 0))
			trace := randomTrace(t, random)
			c := newCluster(trace, trace.nodes, policy)
			var books []*plainNode
			for _, n := range trace.nodes {
				books = append(books, &plainNode{model: trace.models[n.model], free: n.Resources, gpus: make([]plainGPU, n.gpus)})
			}
			var present []running
			for step := range 80 {
				if i := random.IntN(30); i < len(present) {
					c.release(present[i])
					books[present[i].Node].giveBack(trace.shapes[present[i].shape], present[i].Picks)
					present = slices.Delete(present, i, i+1)
				}
				index := random.IntN(len(trace.shapes))
				s := trace.shapes[index]
				p, fits := c.admit(index)
				if fits {
					placed++
					present = append(present, p)
					if !books[p.Node].take(s, p.Picks) {
						t.Fatalf("%s, seed %d, step %d: %+v got %+v, which it cannot have", policy, seed, step, s, p.Placement)
					}
					continue
				}
				refused++
				if i := slices.IndexFunc(books, func(n *plainNode) bool { return n.hasRoom(s) }); i >= 0 {
					t.Fatalf("%s, seed %d, step %d: %+v was refused, but fits on node %d", policy, seed, step, s, i)
				}
			}
		}
		if placed < 100 || refused < 100 {
			t.Errorf("%s placed %d pods and refused %d: too few of one to test it", policy, placed, refused)
		}
	}
}
