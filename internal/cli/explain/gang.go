package explain

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// gangVerdict is what a gang's members have in common.
type gangVerdict struct {
	verdict Verdict
	reason  string
	// nodes has a node of each demand that has a seat.
	nodes map[*Demand]string
	notes []string
}

// judgeGangs replaces the verdict of each demand that waits with a gang by the gang's.
func (cl *Cluster) judgeGangs(ctx context.Context, demands []*Demand) {
	verdicts := map[*gangCase]gangVerdict{}
	for _, d := range demands {
		if d.gang == nil {
			continue
		}
		v, judged := verdicts[d.gang]
		if !judged && d.needsNode() {
			v = cl.judgeGang(ctx, d.gang)
			verdicts[d.gang] = v
		}
		d.gang.describe(d.Result)
		d.takeVerdict(v)
	}
}

// describe adds to a member's result, or a workload's, what holds whatever the verdict.
func (gc *gangCase) describe(r *Result) {
	if !gc.hidden {
		r.Gang = gc.summary
	}
	gc.noteScheduler(r)
	for _, what := range gc.unchecked {
		r.addUnchecked(what)
	}
}

func (d *Demand) takeVerdict(v gangVerdict) {
	if v.verdict == "" {
		return
	}
	// A fix has been judged to make one pod fit, which is not enough.
	d.Fixes, d.Notes = []Fix{}, append(d.Notes, v.notes...)
	switch {
	case d.Invalid != "" || len(d.refused) > 0 || d.unmet != "" && d.Verdict == DoesNotFit:
		// Its own fault says more.
	case v.verdict != DoesNotFit && d.Verdict == DoesNotFit:
	case v.verdict == Fits:
		d.Verdict, d.Reason, d.Node = Fits, "", v.nodes[d]
	default:
		d.Verdict, d.Reason, d.Node = v.verdict, d.gang.refusal(v.reason), ""
	}
}

// refusal words a reason as kerf-scheduler does.
func (gc *gangCase) refusal(reason string) string { return fmt.Sprintf("gang %s: %s", gc.Key, reason) }

// judgeGang returns no verdict if each member is to be judged alone.
func (cl *Cluster) judgeGang(ctx context.Context, gc *gangCase) (v gangVerdict) {
	switch {
	case gc.isIgnored():
		return v
	case gc.hidden:
		v = gangVerdict{verdict: Unknown, reason: "its other members could not be read"}
	case gc.Obstacle() != "":
		v = gangVerdict{verdict: DoesNotFit, reason: gc.Obstacle()}
	case len(gc.members) == 0:
		return v
	default:
		v = cl.judgeMembers(ctx, gc)
	}
	gc.summary.Verdict, gc.summary.Reason = v.verdict, v.reason
	return v
}

func (cl *Cluster) judgeMembers(ctx context.Context, gc *gangCase) gangVerdict {
	for _, s := range gc.shapes {
		if s.Verdict == "" {
			cl.decide(ctx, s.Demand)
		}
		if fault := cl.faultOf(s.Demand); fault != "" {
			return gangVerdict{verdict: DoesNotFit, reason: fmt.Sprintf("its member %s cannot start, as %s", s.Name, fault)}
		}
	}
	t := cl.newGangTrial(gc, cl.CurrentUsage(), func(n *Node) corev1.ResourceList { return cl.pods.byNode[n.Name] })
	s, v := t.seatMost(ctx), gangVerdict{verdict: Fits, nodes: map[*Demand]string{}}
	if len(s.nodes) == 0 {
		if v.verdict, v.reason = t.verdictOn(ctx, s); v.verdict == DoesNotFit && s.short != nil {
			if gc.summary.Shortage = t.shortageOf(ctx, s); gc.summary.Shortage == nil {
				gc.unchecked = append(gc.unchecked, "which nodes lack room for its gang, and whether it could ever fit, as not all could be judged")
			}
		}
		return v
	}
	gc.summary.Domain = domainOf(s.domain)
	for i, n := range s.nodes {
		d := gc.members[i].demand
		v.nodes[d] = cmp.Or(v.nodes[d], n.Name)
	}
	if s.reason != "" {
		v.notes = []string{fmt.Sprintf("%d of the gang's %d waiting members fit, which is enough to start. For all of them, %s.", len(s.nodes), len(gc.members), s.reason)}
	}
	// What is unchecked of any member could keep all from starting.
	for _, shape := range gc.shapes {
		other := *shape.Demand
		other.Result = &Result{Verdict: Fits, Unchecked: slices.Clone(shape.Unchecked)}
		cl.listUnchecked(&other)
		gc.unchecked = append(gc.unchecked, other.Unchecked...)
	}
	return v
}

// faultOf says why a member cannot start whatever room there is.
func (cl *Cluster) faultOf(d *Demand) string {
	switch {
	case d.Invalid != "":
		return d.Invalid
	case len(d.refused) > 0:
		return d.refused[0]
	}
	return cl.whyUnallocatable(d.Pending)
}

// gangTurn is what a gang got when its turn came among several objects.
type gangTurn struct {
	seated map[*Demand]int
	// verdict and reason are for the members that have no seat.
	verdict Verdict
	reason  string
}

// placeGang takes room for a gang.
func (cl *Cluster) placeGang(ctx context.Context, gc *gangCase, usage *Usage, taken map[*Node]corev1.ResourceList) gangTurn {
	t := cl.newGangTrial(gc, usage, func(n *Node) corev1.ResourceList { return plus(cl.pods.byNode[n.Name], taken[n]) })
	s, seated := t.seatMost(ctx), map[*Demand]int{}
	for i, n := range s.nodes {
		seated[gc.members[i].demand]++
		taken[n] = plus(taken[n], t.needs[gc.members[i].shape].resources)
	}
	if s.after != nil {
		*usage = *s.after
	}
	verdict, reason := t.verdictOn(ctx, s)
	return gangTurn{seated, verdict, gc.refusal(reason)}
}
