package packing

import (
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// limit answers for the default filters, for other drivers' devices, and for claims that only upstream can judge.
func (pl *planning) limit(q gang.Question) int {
	s, c := pl.shapes[q.Shape], pl.nodes[q.Node]
	most := pl.passingFilters(q)
	switch {
	case most == 0:
	case s.isOpaque(c):
		if !pl.upstreamAllows(s, c) {
			return 0
		}
		// Upstream can tell that one fits, and no more. A device plugin's count is for the filters.
		if !s.isServedByDevicePlugin(c) && !pl.hopeful {
			pl.cautious = pl.cautious || most > 1
			return 1
		}
	case s.options.Provisional():
		site := fleet.Site{Node: c.object, Machine: c.machine, Room: q.State}
		for _, victim := range q.Without {
			for _, claim := range pl.units[victim].claims {
				site.Freed = append(site.Freed, claim.results...)
			}
		}
		return s.options.Room(pl.plugin.budget.context(), site, pl.mix, most)
	}
	return most
}

// passingFilters adds members to a copy of the node until a filter objects.
func (pl *planning) passingFilters(q gang.Question) int {
	s, filters := pl.shapes[q.Shape], pl.plugin.filters
	state, node, pod := s.filtering.Clone(), pl.nodes[q.Node].info.Snapshot(), s.sample.GetPod()
	add := func(member fwk.PodInfo) {
		node.AddPodInfo(member)
		filters.RunPreFilterExtensionAddPod(pl.ctx, state, pod, member, node)
	}
	for _, victim := range q.Without {
		for _, leaving := range pl.units[victim].pods {
			if leaving.GetPod().Spec.NodeName == node.Node().Name && node.RemovePod(klog.FromContext(pl.ctx), leaving.GetPod()) == nil {
				filters.RunPreFilterExtensionRemovePod(pl.ctx, state, pod, leaving, node)
			}
		}
	}
	for _, shape := range q.Beside {
		add(pl.shapes[shape].sample)
	}
	for count := range q.Most {
		if status := filters.RunFilterPluginsWithNominatedPods(pl.ctx, state, pod, node); !status.IsSuccess() {
			if s.refusal == "" {
				s.refusal = status.Message()
			}
			return count
		}
		add(s.sample)
	}
	return q.Most
}

func (pl *planning) upstreamAllows(s *memberShape, c *candidate) bool {
	p, pod := pl.plugin, s.sample.GetPod()
	if s.allocating == nil {
		if allocated := pl.withReservations(s.Claims, s.isOpaque); allocated != nil {
			p.overlay.view.allocated = allocated
			defer func() { p.overlay.view.allocated = pl.allocated }()
		}
		state := framework.NewCycleState()
		if _, status := p.DynamicResources.PreFilter(pl.ctx, state, pod, nil); !status.IsSuccess() && !status.IsSkip() {
			s.refusal = status.Message()
			return false
		}
		s.allocating = state
	}
	ctx, stop := withAllowance(pl.ctx, nodeTime)
	defer stop()
	return p.budget.askUpstream(ctx, s.allocating, pod, c.info).IsSuccess()
}
