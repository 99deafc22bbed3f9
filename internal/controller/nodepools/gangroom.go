package nodepools

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// mostTries is how often a gang gets nodes that do not let it start.
const mostTries = 3

// gangRecord is how a gang has fared on the nodes that it was given.
type gangRecord struct {
	// wholeSince is zero unless all its room is there.
	wholeSince time.Time
	// doubtsOldUntil is how long only the nodes that came after the gang count as its room.
	doubtsOldUntil time.Time
	bars           bars
	tries          int
}

func (g *waitingGang) isYoungerThan(o opening) bool { return o.CreationTimestamp.Time.Before(g.since) }

// isNoRoom never holds the place of a node that may have come for the gang against it: the next might be no better, and so on for ever.
func (s *planning) isNoRoom(o opening, g *waitingGang, member *pod) bool {
	if !s.isYoung(o) && member.refusalBy(o.object) != "" {
		return true
	}
	if !g.isYoungerThan(o) {
		return false
	}
	value := o.Labels[g.required]
	elsewhere := g.required != "" && g.required != gang.Host && (value == "" || len(g.placed) > 0 && value != g.placed[0][g.required])
	return elsewhere || s.at.Before(g.doubtsOldUntil)
}

// watch notes the nodes that a gang counts on, whose pods in the problem start at first. If all have
// been there for a while, something that is not modelled here keeps the gang off them, such as their racks.
// The older ones are doubted first. Without any, more of the same would not help.
func (s *planning) watch(g *waitingGang, plan grow.Plan, first int, wholeSince time.Time) {
	var used []opening
	lacks, starting := len(plan.New) > 0, false
	for i, n := range plan.Coming {
		switch at := slices.IndexFunc(n.Pods, func(pods int) bool { return pods >= first }); {
		case at < 0:
		case i >= len(s.present):
			lacks = true
		default:
			used = append(used, s.present[i])
			starting = starting || s.members[n.Pods[at]][0].refusalBy(s.present[i].object) != ""
		}
	}
	for _, o := range used {
		if s.awaited.Insert(o.Name); lacks || starting {
			s.guarded.Insert(o.Name)
		}
	}
	switch {
	case lacks || starting:
	case wholeSince.IsZero():
		g.wholeSince = s.at
	// Room that has only just opened may stand in for other room that has just gone.
	case s.at.Sub(wholeSince) < settleTime || slices.ContainsFunc(used, func(o opening) bool { return s.at.Sub(s.emptySince[o.Name]) < settleTime }):
		g.wholeSince = wholeSince
	case slices.ContainsFunc(used, g.isYoungerThan):
		g.doubtsOldUntil = s.at.Add(barTime)
	default:
		s.barGang(g, used)
	}
}

// barFromFaultyNodes stops the replacing of new nodes that cannot hold a member, although their pool's should. One may be bad luck.
func (s *planning) barFromFaultyNodes(g *waitingGang, core []*pod) {
	shapes := sets.New[*shape]()
	for _, p := range core {
		shapes.Insert(s.shapeOf(p))
	}
	var faulty []opening
	for _, o := range s.openings {
		in := s.usable[o.pool]
		barred, _ := g.bars.barred(in, s.at)
		if since, empty := s.emptySince[o.Name]; !empty || s.at.Sub(since) < settleTime || g.isYoungerThan(o) || !s.isYoung(o) {
			continue
		}
		for sh := range shapes {
			if sh.fits[o.pool].zones&^barred&in.zoneOf(o.node) == 0 {
				continue
			}
			if r, _ := placement.FirstOn(o.state, sh.requests, s.mix); r == nil {
				faulty = append(faulty, o)
				break
			}
		}
	}
	if len(faulty) > 1 {
		s.barGang(g, faulty)
	}
}

func (s *planning) barGang(g *waitingGang, nodes []opening) {
	g.tries++
	for _, o := range nodes {
		in := s.usable[o.pool]
		if barred, _ := g.bars.barred(in, s.at); barred&in.zoneOf(o.node) == 0 {
			g.bars = g.bars.with(in, o.node, s.at)
		}
	}
}
