package consolidate

import (
	"cmp"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// openings are the sets of pods whose moves would make room for one kind of request, best first.
type openings struct {
	request    *placement.Request
	candidates []candidate
}

// openPlacements sets room aside for the pending requests that fit, so that no
// move takes it, and looks for a step for each of the others.
func (p *planner) openPlacements(all []Pending, workLimit int) {
	var waiting []*Pending
	for i := range all {
		// A long queue must leave work for the requests at its head.
		if p.done(workLimit / 3) {
			break
		}
		pending := &all[i]
		eligible := func(node int) bool {
			return p.free[node].lacks(pending.Scalars) == "" && p.allows(pending.RunsOn, node)
		}
		if node, picks, fits := p.place(pending.Request, eligible); fits {
			p.free[node] = p.free[node].plus(pending.Scalars, -1)
			p.seen[node], p.roles[node] = p.seen[node].With(pending.Request, picks), destination
		} else if !pending.NoOpening && pending.Request.Tractable() && len(pending.Request.Needs) > 0 {
			waiting = append(waiting, pending)
		}
	}
	var known []*openings
	for _, pending := range waiting {
		if p.done(workLimit) {
			return
		}
		i := slices.IndexFunc(known, func(o *openings) bool { return alike(o.request, pending.Request) })
		if i < 0 {
			// Half of the work that is left stays for trying what is found.
			i, known = len(known), append(known, p.openingsFor(pending.Request, (p.work+workLimit)/2))
		}
		p.open(pending, known[i], workLimit)
	}
}

func alike(a, b *placement.Request) bool {
	return a.Resources == b.Resources && a.Scope == b.Scope && slices.Equal(a.Needs, b.Needs)
}

// open takes the best opening that works, and reports the best that is forbidden.
// It forgets those that it has tried, which spares like requests the same work.
func (p *planner) open(pending *Pending, o *openings, workLimit int) {
	var taken, reported bool
	o.candidates = slices.DeleteFunc(o.candidates, func(c candidate) bool {
		if p.roles[c.node] != untouched {
			return true
		}
		if taken || p.done(workLimit) || freed(p.free[c.node], c.pods).lacks(pending.Scalars) != "" || !p.allows(pending.RunsOn, c.node) {
			return false
		}
		c.pending = pending
		if reason, budget := p.objection(c); reason == "" {
			taken = p.take(c)
		} else if !reported {
			reported = p.passOver(c, reason, budget)
		}
		return true
	})
}

// openingsFor tries the pods of each GPU by themselves, and all of a node's
// where the request may need more than one GPU's.
func (p *planner) openingsFor(r *placement.Request, workLimit int) *openings {
	o := &openings{request: r}
	several := len(r.Needs) > 1 || r.Needs[0].Count > 1
	for i := range p.Nodes {
		if p.done(workLimit) {
			break
		}
		n := &p.Nodes[i]
		if n.Closed || p.roles[i] != untouched {
			continue
		}
		pods := p.movable(n)
		if len(pods) == 0 || !p.fits(without(n.State, pods), r) {
			continue
		}
		before := len(o.candidates)
		groups := p.byGPU(n.State, pods)
		for _, group := range groups {
			o.add(p.opening(i, group, r))
		}
		if several || len(o.candidates) == before {
			var all []*Pod
			for _, pod := range slices.Concat(groups...) {
				if !slices.Contains(all, pod) {
					all = append(all, pod)
				}
			}
			o.add(p.opening(i, all, r))
		}
	}
	slices.SortStableFunc(o.candidates, func(a, b candidate) int {
		// The request gains the same wherever it runs.
		a.gain = b.gain
		return better(a, b)
	})
	return o
}

func (o *openings) add(c candidate, found bool) {
	if found {
		o.candidates = append(o.candidates, c)
	}
}

// byGPU groups pods by the GPUs that they hold. Both the groups and their pods
// come in the order in which to spare them.
func (p *planner) byGPU(n *placement.Node, pods []*Pod) [][]*Pod {
	slices.SortStableFunc(pods, func(a, b *Pod) int { return p.spareFirst([]*Pod{a}, []*Pod{b}) })
	onGPU := make([][]*Pod, len(n.GPUs))
	for _, pod := range pods {
		for _, gpu := range gpusOf(pod.Picks) {
			onGPU[gpu] = append(onGPU[gpu], pod)
		}
	}
	slices.SortStableFunc(onGPU, p.spareFirst)
	return onGPU
}

// spareFirst puts pods that a budget holds first, then the slower to start, then the more.
func (p *planner) spareFirst(a, b []*Pod) int {
	harm := func(pods []*Pod) (held int, coldStart time.Duration) {
		for _, pod := range pods {
			coldStart += pod.ColdStart
			for _, budget := range pod.Budgets {
				if p.disrupted[budget] >= p.Budgets[budget] {
					held++
				}
			}
		}
		return held, coldStart
	}
	heldA, startA := harm(a)
	heldB, startB := harm(b)
	return cmp.Or(cmp.Compare(heldB, heldA), cmp.Compare(startB, startA), cmp.Compare(len(b), len(a)))
}

// opening takes a group of pods off a node, and puts back in turn each that the
// request leaves room for.
func (p *planner) opening(node int, group []*Pod, r *placement.Request) (candidate, bool) {
	n := without(p.Nodes[node].State, group)
	if len(group) == 0 || !p.fits(n, r) {
		return candidate{}, false
	}
	group = slices.DeleteFunc(slices.Clone(group), func(pod *Pod) bool {
		with := n.With(pod.Request, pod.Picks)
		spared := p.fits(with, r)
		if spared {
			n = with
		}
		return spared
	})
	if len(group) == 0 {
		return candidate{}, false
	}
	p.work += r.Effort()
	picks, _ := placement.PlaceOn(n, r, p.Mix)
	c := p.newCandidate(node, group)
	c.gain = atLeastOneGPU(n, picks) * paybackHours
	for _, pod := range group {
		picks = append(picks, pod.Picks...)
	}
	c.gpus = gpusOf(picks)
	return c, true
}

func gpusOf(picks []placement.Pick) []int {
	var gpus []int
	for _, pick := range picks {
		gpus = append(gpus, pick.GPU)
	}
	slices.Sort(gpus)
	return slices.Compact(gpus)
}
