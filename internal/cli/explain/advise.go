package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// mostConcessions keeps the advice short.
const mostConcessions = 3

// advisor looks for the fixes of one subject. It offers only what judge has passed.
type advisor struct {
	*World
	*demand
	ctx  context.Context
	room *room
	// repaired are the claims without their slips.
	repaired claims
}

// advise fills in a judged subject's funnels, slips and fixes.
func (w *World) advise(ctx context.Context, d *demand) {
	v := advisor{World: w, demand: d, ctx: ctx, room: w.now(), repaired: d.claims}
	foreign := false
	for s, a := range d.claims.asks() {
		f := w.sift(a, d.nodes)
		request := Request{Claim: d.claims[s.claim].name, Name: d.claims.nameAt(s), Count: a.Count, Steps: f.steps()}
		if w.isForeign(a) {
			request.Steps, foreign = []Step{}, true
		} else if len(d.nodes) > 0 {
			v.findSlips(s, a)
		}
		if d.Verdict != Fits {
			d.Notes = append(d.Notes, w.sharingNotes(request.Name, a, f)...)
		}
		if d.Requests = append(d.Requests, request); d.Verdict == Fits && f.failed.count() > 0 {
			d.Notes = append(d.Notes, "A selector fails on some devices. Once the allocator reaches one of them, the pod cannot be scheduled.")
		}
	}
	if d.Verdict != Fits && !foreign {
		var causes []string
		v.repaired, causes = w.repairConstraints(v.repaired)
		d.Slips = append(d.Slips, causes...)
	}
	if len(changes(d.claims, v.repaired)) > 0 && v.offer("", v.repaired) || d.Verdict == Fits {
		for s, a := range v.repaired.asks() {
			if rounded, cause := w.roundedDown(a, d.nodes); cause != "" {
				v.offer(rounded.summary, v.repaired.with(s, rounded.ask))
			}
		}
	} else {
		v.concede(v.repaired, nil)
		v.dropConstraint()
		v.liftRule(v.replaceDiscoveryLabels())
		v.moveHolders()
		v.freeCompanion()
	}
	if d.Verdict != Fits && ctx.Err() != nil {
		d.Notes = append(d.Notes, "The search for a fix ran out of time.")
	}
}

// isForeign says whether an ask's class is for other drivers' devices.
func (w *World) isForeign(a ask) bool {
	class := ask{DeviceClassName: a.DeviceClassName, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1}
	_, err := w.fleet.Request([]resourceapi.DeviceClaim{fleet.ClaimFor(class)}, w.Classes)
	return errors.Is(err, fleet.OtherDriver) && w.sift(class, w.nodes).selected.count() == 0
}

func (v *advisor) findSlips(s spot, a ask) {
	repaired, causes := v.repair(a, v.demand.nodes)
	v.repaired = v.repaired.with(s, repaired)
	if _, cause := v.roundedDown(repaired, v.demand.nodes); cause != "" {
		causes = append(causes, cause)
	} else if v.Verdict != Fits {
		causes = append(causes, v.lacking(repaired, v.demand.nodes)...)
	}
	for _, cause := range causes {
		if !slices.Contains(v.Slips, cause) {
			v.Slips = append(v.Slips, cause)
		}
	}
}

func (v *advisor) fits(cs claims) bool {
	return v.ctx.Err() == nil && v.judge(v.ctx, cs, v.demand.nodes, v.room).verdict == Fits
}

// offer says whether the changed claims fit, and if so adds a fix.
func (v *advisor) offer(summary string, cs claims) bool {
	o := v.judge(v.ctx, cs, v.demand.nodes, v.room)
	if o.verdict == Fits {
		v.add(summary, cs, o.node, []Holding{})
	}
	return o.verdict == Fits
}

func (v *advisor) add(summary string, cs claims, n *node, move []Holding) {
	// Another class may have demands of its own, such as limits for MPS.
	if len(v.refusals(cs)) > len(v.refusals(v.claims)) {
		return
	}
	if len(changes(v.claims, v.repaired)) > 0 {
		summary = joinSummaries("Correct the request", summary)
	}
	v.Fixes = append(v.Fixes, Fix{Summary: summary, Node: n.Name, Changes: changes(v.claims, cs), Move: move})
}

func joinSummaries(summaries ...string) string {
	summaries = slices.DeleteFunc(summaries, func(s string) bool { return s == "" })
	for i := 1; i < len(summaries); i++ {
		summaries[i] = strings.ToLower(summaries[i][:1]) + summaries[i][1:]
	}
	return strings.Join(summaries, ", and ")
}

// settle returns the claims with a concession, unless they cannot express it.
func (v *advisor) settle(cs claims, s spot, a ask) (claims, bool) {
	cs = cs.with(s, a)
	if c := &cs[s.claim]; c.extended {
		c.name = string(resourceOf(v.Classes[a.DeviceClassName]))
		return cs, len(a.Tolerations) == 0
	}
	return cs, true
}

// concede changes one request, after each other that would not fit even alone.
func (v *advisor) concede(cs claims, done []string) {
	var all, failing []spot
	for s := range cs.asks() {
		if all = append(all, s); !v.fits(cs.only(s)) {
			failing = append(failing, s)
		}
	}
	try := func(s spot, alone bool) []concession {
		return v.concessions(cs.at(s), v.demand.nodes, func(a ask) bool {
			changed, possible := v.settle(cs, s, a)
			if alone {
				changed = changed.only(s)
			}
			return possible && v.fits(changed)
		})
	}
	if len(failing) > 0 {
		if last := failing[len(failing)-1]; last.claim != failing[0].claim || last.request != failing[0].request {
			if found := try(failing[0], true); len(found) > 0 {
				changed, _ := v.settle(cs, failing[0], found[0].ask)
				v.concede(changed, append(done, found[0].summary))
			}
			return
		}
		all = failing
	}
	for _, s := range all {
		for _, c := range try(s, false) {
			if changed, _ := v.settle(cs, s, c.ask); len(v.Fixes) < mostConcessions {
				v.offer(joinSummaries(append(slices.Clone(done), c.summary)...), changed)
			}
		}
	}
}

func (v *advisor) dropConstraint() {
	for i, c := range v.repaired {
		for j, constraint := range c.Constraints {
			without := v.repaired.edited(i, func(c *resourceapi.DeviceClaim) { c.Constraints = slices.Delete(c.Constraints, j, j+1) })
			if v.offer("Drop the constraint "+spellConstraint(constraint), without) {
				return
			}
		}
	}
}

// liftRule looks for room on the nodes that just one of the pod's rules excludes.
// With keepLabels it spares those that say which GPU the pod is meant for.
func (v *advisor) liftRule(keepLabels bool) {
	for i, rule := range v.rules {
		if keepLabels && (rule.remedy == dropSelector || rule.remedy == dropAffinity) {
			continue
		}
		nodes := admitted(slices.Delete(slices.Clone(v.rules), i, i+1), v.World.nodes)
		if nodes = slices.DeleteFunc(nodes, rule.admits); rule.remedy == "" || len(nodes) == 0 {
			continue
		}
		if o := v.judge(v.ctx, v.repaired, nodes, v.room); o.verdict == Fits {
			v.add(rule.remedy, v.repaired, o.node, []Holding{})
		}
	}
}

func (v *advisor) moveHolders() {
	// The holders' pods take their CPU and memory with them.
	lasting := slices.DeleteFunc(slices.Clone(v.rules), func(r rule) bool { return r.resource != "" })
	n, leaving := v.fewestToMove(v.ctx, v.repaired, admitted(lasting, v.World.nodes), v.held)
	if n != nil && v.shortOf(n, v.resourcesOf(v.pod), leaving) != "" {
		n, leaving = v.fewestToMove(v.ctx, v.repaired, v.demand.nodes, v.held)
	}
	var move []Holding
	for _, c := range leaving {
		move = append(move, holdingsOf(c)...)
	}
	if n != nil {
		v.add(fmt.Sprintf("Move or end the %s in the way", strings.TrimPrefix(plural.Count(len(leaving), "claim"), "1 ")), v.repaired, n, move)
	}
}
