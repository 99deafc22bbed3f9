package consolidate_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

// still is a cluster that only plans change.
type still struct {
	*testing.T
	snapshot
	// visited has each pod's nodes so far.
	visited map[string][]string
}

func randomCluster(t *testing.T, seed uint64) *still {
	random := rand.New(rand.NewPCG(seed, 0))
	c := &still{T: t, visited: map[string][]string{}}
	c.MovesLeft, c.Budgets = 1+random.IntN(12), map[string]int{"web": random.IntN(3)}
	c.MovesPerStep = 1 + random.IntN(4)
	var history placement.History
	draw := func() *placement.Request {
		return asking([]share{100, 250, 500, 700, 1000}[random.IntN(5)], 1+random.IntN(6)/5, random.Int64N(4))
	}
	for i := range 2 + random.IntN(8) {
		n := node(fmt.Sprint("n", i), make([][]share, 1+random.IntN(3))...)
		n.Price, n.Closed, n.Pinned = float64(random.IntN(4)), random.IntN(10) == 0, random.IntN(10) == 0
		n.Free = consolidate.Scalars{consolidate.PodSlots: 4 + random.Int64N(4), disk: 8}
		for j := range random.IntN(5) {
			pod := consolidate.Pod{ID: fmt.Sprint(n.Name, "-", j), Request: draw(), Movable: random.IntN(10) > 0, ColdStart: time.Duration(random.IntN(20)) * time.Minute}
			pod.Scalars = consolidate.Scalars{consolidate.PodSlots: 1, disk: random.Int64N(3)}
			if random.IntN(4) == 0 {
				pod.Budgets = []string{"web"}
			}
			if barred := fmt.Sprint("n", random.IntN(20)); barred != n.Name {
				pod.RunsOn = func(node string) bool { return node != barred }
			}
			var fits bool
			if pod.Picks, fits = placement.PlaceOn(n.State, pod.Request, history.Observe(pod.Request, nil)); fits {
				c.start(&n, pod)
				c.visited[pod.ID] = []string{n.Name}
			}
		}
		c.Nodes = append(c.Nodes, n)
	}
	var states []*placement.Node
	for _, n := range c.Nodes {
		states = append(states, n.State)
	}
	history.Follow(states)
	c.Mix = history.Mix()
	for i := range random.IntN(4) {
		request := asking(1000, 1+random.IntN(2), random.Int64N(8))
		if _, fits := placement.Place(states, request, c.Mix); !fits {
			c.Pending = append(c.Pending, consolidate.Pending{ID: fmt.Sprint("p", i), Request: request})
		}
	}
	return c
}

func (c *still) node(name string) *consolidate.Node {
	return &c.Nodes[slices.IndexFunc(c.Nodes, func(n consolidate.Node) bool { return n.Name == name })]
}

// apply starts every replacement before any evicted pod has gone.
func (c *still) apply(plan consolidate.Plan) {
	budgets, left := maps.Clone(c.Budgets), c.MovesLeft
	var releases []func()
	for _, step := range plan.Steps {
		from := c.node(step.Fence.Node)
		for _, move := range step.Moves {
			i := slices.IndexFunc(from.Pods, func(p consolidate.Pod) bool { return p.ID == move.Pod })
			old, to := from.Pods[i], c.node(move.To)
			fenced := func(s consolidate.Step) bool {
				return s.Fence.Node == to.Name && (to != from || s.Fence.GPUs == nil ||
					slices.ContainsFunc(move.Picks, func(p placement.Pick) bool { return slices.Contains(s.Fence.GPUs, p.GPU) }))
			}
			switch visited := c.visited[old.ID]; {
			case !old.Movable || to.Closed || old.RunsOn != nil && !old.RunsOn(to.Name):
				c.Fatalf("%+v is not allowed", move)
			case len(to.Pods) == 0 && !to.Pinned || slices.ContainsFunc(plan.Steps, fenced):
				c.Fatalf("%+v is to an empty node or behind a fence", move)
			case slices.Contains(visited[:len(visited)-1], to.Name):
				c.Fatalf("%+v goes back, after %v", move, visited)
			}
			for _, budget := range old.Budgets {
				budgets[budget]--
			}
			if left--; left < 0 || budgets["web"] < 0 || step.Cost >= step.Gain || len(step.Moves) > c.MovesPerStep {
				c.Fatalf("%+v passes a limit", step)
			}
			replacement := old
			replacement.Picks, replacement.MovedFrom = move.Picks, append(slices.Clone(old.MovedFrom), from.Name)
			from.Pods, c.visited[old.ID] = slices.Delete(from.Pods, i, i+1), append(c.visited[old.ID], to.Name)
			c.start(to, replacement)
			releases = append(releases, func() {
				from.State = from.State.Without(old.Request, old.Picks)
				for resource, amount := range old.Scalars {
					from.Free[resource] += amount
				}
			})
		}
	}
	for _, release := range releases {
		release()
	}
	for _, step := range plan.Steps {
		n := c.node(step.Fence.Node)
		if step.Goal == consolidate.MakeRoom {
			if next := consolidate.Make(c.snapshot); len(next.Steps) == 0 {
				c.Fatalf("%+v was in vain: %+v", step, next)
			}
			continue
		}
		if step.Goal == consolidate.EmptyNode {
			if n.Begun = len(step.LaterMoves) > 0; n.Pinned || len(n.Pods) != len(step.LaterMoves) || !n.Begun && n.State.FreeGPU() != len(n.State.GPUs)*placement.Whole {
				c.Fatalf("%+v left its node in use", step)
			}
			continue
		}
		i := slices.IndexFunc(c.Pending, func(p consolidate.Pending) bool { return p.ID == step.Pending })
		picks, fits := placement.PlaceOn(n.State, c.Pending[i].Request, c.Mix)
		if !fits {
			c.Fatalf("%+v opened nothing", step)
		}
		c.start(n, consolidate.Pod{ID: step.Pending, Request: c.Pending[i].Request, Picks: picks, Movable: true})
		c.Pending, c.visited[step.Pending] = slices.Delete(c.Pending, i, i+1), []string{n.Name}
	}
}

func (c *still) start(n *consolidate.Node, pod consolidate.Pod) {
	for _, pick := range pod.Picks {
		if int(pick.Amounts[0]) > n.State.GPUs[pick.GPU].Free() || !n.State.Free.Covers(pod.Request.Resources) {
			c.Fatalf("%s overbooks %s", pod.ID, n.Name)
		}
	}
	for resource, amount := range pod.Scalars {
		if n.Free[resource] -= amount; n.Free[resource] < 0 {
			c.Fatalf("%s overbooks the %s of %s", pod.ID, resource, n.Name)
		}
	}
	add(n, pod)
}

// checkStuck holds a plan without steps to its word: each node of movable pods has a reason
// to stay, and a pod fits somewhere alone just if that is what the plan says.
func (c *still) checkStuck(plan consolidate.Plan) {
	for _, n := range c.Nodes {
		stuck := slices.ContainsFunc(plan.Stuck, func(s consolidate.Stuck) bool { return s.Node == n.Name })
		passed := slices.ContainsFunc(plan.PassedOver, func(s consolidate.PassedOver) bool { return s.Fence.Node == n.Name })
		stays := n.Pinned || len(n.Pods) == 0 || slices.ContainsFunc(n.Pods, func(p consolidate.Pod) bool { return !p.Movable })
		if stuck && stays || !stuck && !stays && !passed && len(c.Pending) == 0 {
			c.Fatalf("%s is wrongly explained by %+v", n.Name, plan)
		}
	}
	for _, stuck := range plan.Stuck {
		pods := c.node(stuck.Node).Pods
		pod := pods[slices.IndexFunc(pods, func(p consolidate.Pod) bool { return p.ID == stuck.Pod })]
		fits := slices.ContainsFunc(c.Nodes, func(n consolidate.Node) bool {
			return n.Name != stuck.Node && !n.Closed && (n.Pinned || len(n.Pods) > 0) && (pod.RunsOn == nil || pod.RunsOn(n.Name)) &&
				!slices.Contains(pod.MovedFrom, n.Name) && placement.Fits(n.State, pod.Request, c.Mix) &&
				n.Free[disk] >= pod.Scalars[disk] && n.Free[consolidate.PodSlots] >= pod.Scalars[consolidate.PodSlots]
		})
		if fits != (stuck.Obstacle == consolidate.NotWithOthers || stuck.Obstacle == consolidate.RoomPromised) {
			c.Fatalf("%+v, but that it fits alone is %v", stuck, fits)
		}
	}
}

func TestAStillClusterSettles(t *testing.T) {
	goals := map[consolidate.Goal]int{}
	unfinished := 0
	for seed := range uint64(1000) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			c := randomCluster(t, seed)
			// Each last step empties a node for good, or serves a request. No pod returns to a node, which bounds the others.
			for steps := len(c.Nodes) + len(c.Pending); steps >= 0; {
				plan := consolidate.Make(c.snapshot)
				if diff := cmp.Diff(plan, consolidate.Make(c.snapshot)); diff != "" {
					t.Fatalf("the same snapshot gave another plan: %s", diff)
				}
				if len(plan.Steps) == 0 {
					c.checkStuck(plan)
					return
				}
				c.apply(plan)
				for _, step := range plan.Steps {
					if len(step.LaterMoves) > 0 {
						unfinished++
						continue
					}
					if goals[step.Goal]++; step.Goal != consolidate.MakeRoom {
						steps--
					}
				}
			}
			t.Fatal("the moves do not end")
		})
	}
	if goals[consolidate.EmptyNode] < 50 || goals[consolidate.OpenPlacement] < 10 || goals[consolidate.MakeRoom] < 10 || unfinished < 10 {
		t.Errorf("the clusters gave too few steps to tell: %v, and %d that left pods for later", goals, unfinished)
	}
}
