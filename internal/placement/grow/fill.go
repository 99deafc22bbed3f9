package grow

import (
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// notAsked is the index among the coming nodes of one that has not been asked for yet.
const notAsked = -1

// fill puts on a node what it can hold of the pods that are left. Only one that
// has not been asked for yet can be narrowed to a pod's zones.
func (p *planner) fill(before Node, left []int, coming int) Node {
	node, waiting := before, 0
	node.Pods = slices.Clip(node.Pods)
	for _, shape := range p.order {
		pods := p.Pods[shape]
		zones := node.Zones & pods.Zones[node.Pool]
		waiting += left[shape]
		if left[shape] == 0 || zones == 0 || node.State.FreeGPU() == 0 || coming != notAsked && (zones != node.Zones || pods.Avoids != nil && pods.Avoids(coming)) {
			continue
		}
		for range left[shape] {
			if p.excludes(node, shape) {
				break
			}
			after, fits := p.place(node.State, pods)
			if !fits {
				break
			}
			node.State, node.Zones, node.Pods = after, zones, append(node.Pods, shape)
		}
	}
	if p.oneNode && len(node.Pods)-len(before.Pods) < waiting {
		return before
	}
	return node
}

func (p *planner) excludes(node Node, shape int) bool {
	return slices.ContainsFunc(node.Pods, func(held int) bool {
		return p.Pods[held].Alone || p.Pods[shape].Alone || p.Apart != nil && p.Apart(held, shape)
	})
}

func (p *planner) place(state *placement.Node, pods Pods) (*placement.Node, bool) {
	if pods.Alone && state.FreeGPU() < len(state.GPUs)*placement.Whole {
		return nil, false
	}
	r, picks := placement.FirstOn(state, pods.Requests, p.Mix)
	if r == nil {
		return nil, false
	}
	return state.With(r, picks), true
}

// worthOf charges a pod for its largest part of a node's GPUs, CPU or memory.
func (p *planner) worthOf(pods Pods) float64 {
	least := math.MaxFloat32
	for i, pool := range p.Pools {
		if pods.Zones[i] == 0 {
			continue
		}
		if after, fits := p.place(pool.Empty, pods); fits {
			part := max(
				used(int64(after.FreeGPU()), int64(pool.Empty.FreeGPU())),
				used(after.Free.MilliCPU, pool.Empty.Free.MilliCPU),
				used(after.Free.Memory, pool.Empty.Free.Memory),
			)
			if pods.Alone {
				part = 1
			}
			least = min(least, part*pool.Price)
		}
	}
	return least
}

func (p *planner) bulkOf(pods Pods) (bulk int64) {
	for i, pool := range p.Pools {
		if pods.Zones[i] == 0 || bulk > 0 {
			continue
		}
		_, picks := placement.FirstOn(pool.Empty, pods.Requests, p.Mix)
		for _, pick := range picks {
			bulk += pool.Empty.Bulk(pick)
		}
	}
	return bulk
}

func used(after, before int64) float64 {
	return float64(before-after) / float64(max(1, before))
}
