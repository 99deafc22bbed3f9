package nodepools

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// solveGang adds all of a gang's core to the plan and lets the other members follow singly, or tells all why not.
func (s *planning) solveGang(g *waitingGang) {
	if len(g.core) > 0 {
		// No member could have been bound so far, so none has refused a node.
		for _, p := range g.members {
			p.firstSeen = s.at
		}
	}
	wholeSince := g.wholeSince
	g.wholeSince = time.Time{}
	if !g.isCurrent() {
		s.partial = true
		return
	}
	if g.nominated {
		return
	}
	if refusal := s.serve(g, wholeSince); refusal != "" {
		for _, p := range g.members {
			s.tell(p, corev1.EventTypeWarning, "NoNodeRequested", fmt.Sprintf("No node is requested for gang %s, as %s", g.key, refusal))
		}
	}
}

func (s *planning) serve(g *waitingGang, wholeSince time.Time) (refusal string) {
	switch {
	case g.obstacle != "":
		return g.obstacle
	case len(s.usable) == 0:
		return "no GPUNodePool is ready"
	case g.tries >= mostTries:
		return fmt.Sprintf("the scheduler has refused it on new nodes %d times; kerf explain shows why, and recreating its pods asks again", g.tries)
	}
	domains, refusal := s.domainsOf(g)
	if refusal != "" {
		return refusal
	}
	core, shared, refusal := s.coreOf(g)
	if refusal != "" {
		return refusal
	}
	if len(core) > 0 {
		first := len(s.members)
		plan, domain, refusal := s.planCore(g, core, domains)
		if domain == nil {
			s.members, s.problem.Pods = s.members[:first], s.problem.Pods[:first]
			return refusal
		}
		s.watch(g, plan, first, wholeSince)
		s.problem.Commit(plan)
		s.counted.Insert(shared.UnsortedList()...)
		if domains = []grow.Area{domain}; g.required == gang.Host {
			return ""
		}
	}
	if g.required != "" {
		g.domain = make(grow.Area, len(s.usable))
		for _, domain := range domains {
			for i, zones := range domain {
				g.domain[i] |= zones
			}
		}
	}
	g.singles.Insert(g.members...).Delete(core...)
	return ""
}

// coreOf returns the members that need a place for the gang to start, and the claims that they share.
func (s *planning) coreOf(g *waitingGang) (core []*pod, shared sets.Set[types.UID], refusal string) {
	shared = sets.New[types.UID]()
	for _, uid := range g.core {
		switch p := s.pods[uid]; {
		case p == nil:
			return nil, nil, "the scheduler has not refused all the members that it needs, or their claims do not exist yet"
		case p.wantsGPUs() && !shared.HasAny(p.shared...):
			core = append(core, p)
			shared.Insert(p.shared...)
		}
	}
	return core, shared, ""
}

// planCore adds the members to the problem, and charges the quotas if they all get a place. If not, the domain is nil.
func (s *planning) planCore(g *waitingGang, core []*pod, domains []grow.Area) (_ grow.Plan, domain grow.Area, refusal string) {
	first, namespace := len(s.members), g.key.Namespace
	if refusal = s.addCore(g, core); refusal != "" {
		return grow.Plan{}, nil, refusal
	}
	wanted := grow.Gang{Domains: domains, OneNode: g.required == gang.Host}
	for _, host := range g.placed {
		wanted.Placed = append(wanted.Placed, host[corev1.LabelTopologyZone])
	}
	plan, chosen, found := grow.SolveGang(s.problem, wanted)
	switch {
	case !found && s.problem.Added >= grow.MostNodes:
		// Its turn comes in the next round.
		s.partial = true
		return grow.Plan{}, nil, ""
	case !found && wanted.OneNode:
		return grow.Plan{}, nil, "it requires one node, and no pool that can add one holds all its members on it"
	case !found:
		where := ""
		if g.required != "" {
			where = " in one " + g.required
		}
		return grow.Plan{}, nil, "the pools that suit it cannot add all the nodes that it lacks" + where + "; raise their maxNodes, or see whether a launch has just failed"
	}
	usage := quota.Usage{}
	for _, n := range slices.Concat(plan.Coming, plan.New) {
		for _, i := range n.Pods {
			if i >= first {
				usage.Add(s.shapeOf(s.members[i][0]).fits[n.Pool].charges...)
			}
		}
	}
	if refusal = s.accounts.refusal(namespace, usage); refusal != "" {
		return grow.Plan{}, nil, "all of it " + refusal
	}
	s.accounts.count(namespace, usage)
	return plan, domains[chosen], ""
}

// addCore leaves out the pools whose GPUs a quota would not give to all the members that suit them.
func (s *planning) addCore(g *waitingGang, core []*pod) (refusal string) {
	charged := make([]quota.Usage, len(s.usable))
	for i := range charged {
		charged[i] = quota.Usage{}
	}
	for _, p := range core {
		sh := s.shapeOf(p)
		if refusal = s.obstacleTo(p, sh); refusal != "" {
			return "for its member " + p.object.Name + " " + refusal
		}
		for i, f := range sh.fits {
			if f.zones != 0 {
				charged[i].Add(f.charges...)
			}
		}
	}
	s.barFromFaultyNodes(g, core)
	groups, zones := map[group]int{}, map[*shape][]grow.Zones{}
	for _, p := range core {
		sh := s.shapeOf(p)
		if zones[sh] == nil {
			fits := s.unbarred(sh.fits, g.bars, "the gang")
			for i, f := range fits {
				if over := s.accounts.refusal(g.key.Namespace, charged[i]); f.zones != 0 && over != "" {
					fits[i] = fit{refusal: over + ", with the rest of the gang"}
				}
			}
			if zones[sh], refusal = s.zonesIn(fits); refusal != "" {
				return "for its member " + p.object.Name + " " + refusal
			}
		}
		s.add(groups, p, zones[sh], func(coming int) bool { return coming < len(s.present) && s.isNoRoom(s.present[coming], g, p) })
	}
	return ""
}
