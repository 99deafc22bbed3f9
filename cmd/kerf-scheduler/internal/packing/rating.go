package packing

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// rateNodes gives each candidate the cost of the first option that it can serve.
func (p *Plugin) rateNodes(a *attempt, candidates []candidate, nodes []*placement.Node) {
	if a.unjudged != "" {
		p.estimateBulk(a, candidates, nodes)
		return
	}
	if a.picksGPUs() && !a.firstOption().Spread {
		for i, openness := range p.topologies.of(p.levels, a.nodes).Openness(nodes) {
			candidates[i].openness = openness
		}
	}
	options, costs := firstFits(nodes, a.options.Requests, a.mix)
	for i := range candidates {
		c := &candidates[i]
		if c.byUpstream {
			continue
		}
		c.option, c.cost = options[i], costs[i]
		// After a disagreement upstream decides whether there is room. A full node stays on the fast
		// path, so that preemption still works there.
		c.byUpstream = a.record.disagreed && c.cost != placement.NoRoom
	}
}

// rateSeat says whether a member's one node has room. It leaves alone what the mix remembers of all nodes.
func (a *attempt) rateSeat() {
	c := a.nodes[0]
	if c.byUpstream {
		return
	}
	c.cost = placement.Cost{}
	if r, _ := placement.FirstOn(c.node, a.options.Requests, a.mix); r == nil {
		c.cost = placement.NoRoom
	}
	c.byUpstream = a.record.disagreed && c.cost != placement.NoRoom
}

// firstFits returns, by node, the index of the first request that fits and its cost.
func firstFits(nodes []*placement.Node, requests []*placement.Request, mix *placement.Mix) (indexes []int, costs []placement.Cost) {
	indexes, costs = make([]int, len(nodes)), slices.Repeat([]placement.Cost{placement.NoRoom}, len(nodes))
	for index, r := range requests {
		if !slices.Contains(costs, placement.NoRoom) {
			break
		}
		for i, cost := range placement.Costs(nodes, r, mix) {
			if costs[i] == placement.NoRoom {
				indexes[i], costs[i] = index, cost
			}
		}
	}
	return indexes, costs
}

// estimateBulk rates nodes for a pod on upstream's path. It adds up the smallest device that
// each request would get by itself, since upstream tries small devices first.
func (p *Plugin) estimateBulk(a *attempt, candidates []candidate, nodes []*placement.Node) {
	for _, claim := range a.Claims {
		for _, request := range claim.Requests {
			_, costs := firstFits(nodes, p.alternativesOf(request), a.mix)
			for i, cost := range costs {
				if cost != placement.NoRoom {
					candidates[i].cost.Bulk += cost.Bulk
				}
			}
		}
	}
}

// alternativesOf returns those alternatives of a request that placement can judge.
func (p *Plugin) alternativesOf(request resourceapi.DeviceRequest) (parts []*placement.Request) {
	for _, exact := range fleet.AlternativesOf(request) {
		if part, err := p.fleet.Request([]resourceapi.DeviceClaim{fleet.ClaimFor(exact)}, p.overlay.DeviceClasses()); err == nil {
			part.GiveUp = p.budget.expired
			parts = append(parts, part)
		}
	}
	return parts
}
