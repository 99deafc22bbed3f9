package consolidate

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// Stuck is a movable pod that keeps its node from being emptied.
type Stuck struct {
	Node, Pod string
	Obstacle  Obstacle
	// Resource is what is short, for NoOtherResource.
	Resource Resource
}

// Obstacle is why a pod has nowhere to go: what stops it on the node where it gets furthest.
type Obstacle string

const (
	// NoNodeSuits is for a pod that may run on no other node that is open and in use.
	NoNodeSuits Obstacle = "NoNodeSuits"
	// NoCapableDevice is for a pod that those nodes could not serve even if empty.
	NoCapableDevice Obstacle = "NoCapableDevice"
	// NoGPURoom is for a pod whose devices are not free there.
	NoGPURoom Obstacle = "NoGPURoom"
	// NoCPUOrMemory is for a pod that finds devices, but not those.
	NoCPUOrMemory Obstacle = "NoCPUOrMemory"
	// NoOtherResource is for a pod that lacks a scalar other than PodSlots.
	NoOtherResource Obstacle = "NoOtherResource"
	// NoPodSlot is for a pod that fits only on nodes with all the pods that they may have.
	NoPodSlot Obstacle = "NoPodSlot"
	// RecentlyLeft is for a pod that fits only on nodes of its MovedFrom.
	RecentlyLeft Obstacle = "RecentlyLeft"
	// RoomPromised is for a pod whose room goes to a pending pod or to a better step.
	RoomPromised Obstacle = "RoomPromised"
	// NotWithOthers is for a pod that fits alone, but not with its node's other pods.
	NotWithOthers Obstacle = "NotWithOthers"
)

// obstacles are in the order in which a pod meets them.
var obstacles = []Obstacle{NoNodeSuits, NoCapableDevice, NoGPURoom, NoCPUOrMemory, NoOtherResource, NoPodSlot, RecentlyLeft, RoomPromised, NotWithOthers}

// blocked is a node whose emptying failed at a pod.
type blocked struct {
	node int
	pod  *Pod
}

// explain finds for each blocked node a pod that has nowhere to go even alone.
// If there is none, it blames the pod at which the emptying failed.
func (p *planner) explain(workLimit int) {
	slices.SortFunc(p.blocked, func(a, b blocked) int { return a.node - b.node })
	for _, b := range p.blocked {
		if p.work > workLimit {
			p.plan.Partial = true
			return
		}
		if p.roles[b.node] == source {
			continue
		}
		n := &p.Nodes[b.node]
		stuck := p.stuck(b.node, b.pod)
		for i := 0; i < len(n.Pods) && stuck.Obstacle == NotWithOthers; i++ {
			if other := p.stuck(b.node, &n.Pods[i]); other.Obstacle != NotWithOthers {
				stuck = other
			}
		}
		p.plan.Stuck = append(p.plan.Stuck, stuck)
	}
}

func (p *planner) stuck(from int, pod *Pod) Stuck {
	stuck := Stuck{Node: p.Nodes[from].Name, Pod: pod.ID, Obstacle: NoNodeSuits}
	for to, onGPUs := range p.deviceObstacles(pod.Request) {
		if stuck.Obstacle == NotWithOthers {
			break
		}
		if to == from || onGPUs == NoNodeSuits {
			continue
		}
		obstacle, short := onGPUs, Resource("")
		if obstacle == "" {
			obstacle, short = p.otherObstacle(pod, to)
		}
		if obstacle != stuck.Obstacle && slices.Index(obstacles, obstacle) > slices.Index(obstacles, stuck.Obstacle) && p.allows(pod.RunsOn, to) {
			stuck.Obstacle, stuck.Resource = obstacle, short
		}
	}
	p.work += len(p.Nodes) / 16
	return stuck
}

// deviceObstacles has an entry for each node, which is empty if the request's devices are free there.
func (p *planner) deviceObstacles(r *placement.Request) []Obstacle {
	plain := len(r.Needs) == 1 && r.Scope == placement.OneNode
	if plain && p.onGPUs[r.Needs[0]] != nil {
		return p.onGPUs[r.Needs[0]]
	}
	devices, found := &placement.Request{Needs: r.Needs, Scope: r.Scope}, make([]Obstacle, len(p.Nodes))
	for i, n := range p.Nodes {
		switch {
		case n.Closed || !p.inUse[i]:
			found[i] = NoNodeSuits
		case p.fits(n.State, devices):
		case p.fits(bare(n.State), devices):
			found[i] = NoGPURoom
		default:
			found[i] = NoCapableDevice
		}
	}
	if plain {
		p.onGPUs[r.Needs[0]] = found
	}
	return found
}

// otherObstacle is for a node that has a pod's devices free.
func (p *planner) otherObstacle(pod *Pod, to int) (Obstacle, Resource) {
	n := &p.Nodes[to]
	switch short := n.Free.lacks(pod.Scalars); {
	case !n.State.Free.Covers(pod.Request.Resources):
		return NoCPUOrMemory, ""
	case short == PodSlots:
		return NoPodSlot, ""
	case short != "":
		return NoOtherResource, short
	case slices.Contains(pod.MovedFrom, n.Name):
		return RecentlyLeft, ""
	case !p.takesMoves(to), p.free[to].lacks(pod.Scalars) != "", p.seen[to] != n.State && !p.fits(p.seen[to], pod.Request):
		return RoomPromised, ""
	}
	return NotWithOthers, ""
}

// bare is a node's GPUs with nothing held.
func bare(n *placement.Node) *placement.Node {
	empty := &placement.Node{GPUs: make([]placement.GPUState, len(n.GPUs))}
	for i, g := range n.GPUs {
		empty.GPUs[i] = g.Empty()
	}
	return empty
}
