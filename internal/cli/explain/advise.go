package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/plural"
)

// advisor answers for one cluster.
type advisor struct{ *Cluster }

// New returns the Advisor for a cluster.
func New(cl *Cluster) Advisor { return &advisor{cl} }

// fixSearch looks for the fixes of one demand.
type fixSearch struct {
	*advisor
	*Demand
	ctx   context.Context
	usage *Usage
	// repaired are the demand's claims with their mistakes corrected. The other fixes start from these.
	repaired Claims
}

func (ad *advisor) Advise(ctx context.Context, d *Demand) {
	for _, name := range d.Unserved {
		d.Mistakes = append(d.Mistakes, ad.whatProfilesExist(name)...)
	}
	if d.Invalid == "" && d.Verdict != Allocated {
		ad.findFixes(ctx, d)
	}
	checkSchedulerName(d)
}

// findFixes corrects a demand's mistakes. If that does not make it fit, it tries each other kind of fix.
func (ad *advisor) findFixes(ctx context.Context, d *Demand) {
	fs := fixSearch{advisor: ad, Demand: d, ctx: ctx, usage: ad.CurrentUsage(), repaired: d.Pending}
	otherDriver := false
	for at, req := range d.Pending.All() {
		if ad.IsForOtherDriver(req) {
			otherDriver = true
		} else if len(d.Eligible) > 0 {
			fs.findMistakes(at, req)
		}
	}
	if d.Verdict != Fits && !otherDriver {
		var causes []string
		fs.repaired, causes = ad.repairConstraints(fs.repaired)
		d.Mistakes = append(d.Mistakes, causes...)
	}
	if len(changes(d.Pending, fs.repaired)) > 0 && fs.tryFix("", fs.repaired) || d.Verdict == Fits {
		for at, req := range fs.repaired.All() {
			if rounded, cause := ad.roundedDown(req, d.Eligible); cause != "" {
				fs.tryFix(rounded.summary, fs.repaired.With(at, rounded.ExactRequest))
			}
		}
	} else {
		fs.relaxRequests(fs.repaired, nil)
		fs.dropConstraint()
		fs.liftRule(fs.replaceDiscoveryLabels())
		fs.moveHolders()
		fs.freeOtherDevice()
	}
	if d.Verdict != Fits && ctx.Err() != nil {
		d.Notes = append(d.Notes, "The search for a fix ran out of time.")
	}
}

func (fs *fixSearch) findMistakes(at RequestIndex, req ExactRequest) {
	repaired, causes := fs.repair(req, fs.Eligible)
	fs.repaired = fs.repaired.With(at, repaired)
	if _, cause := fs.roundedDown(repaired, fs.Eligible); cause != "" {
		causes = append(causes, cause)
	} else if fs.Verdict != Fits {
		causes = append(causes, fs.whatExists(repaired, fs.Eligible)...)
	}
	fs.addMistakes(causes...)
}

func (fs *fixSearch) addMistakes(causes ...string) {
	for _, cause := range causes {
		if !slices.Contains(fs.Mistakes, cause) {
			fs.Mistakes = append(fs.Mistakes, cause)
		}
	}
}

func (fs *fixSearch) fits(cs Claims) bool {
	return fs.ctx.Err() == nil && fs.CheckFit(fs.ctx, cs, fs.Eligible, fs.usage).Verdict == Fits
}

// tryFix says whether the changed claims fit, and if so adds a fix.
func (fs *fixSearch) tryFix(summary string, cs Claims) bool {
	o := fs.CheckFit(fs.ctx, cs, fs.Eligible, fs.usage)
	if o.Verdict == Fits {
		fs.addFix(summary, cs, o.Node, []Holding{})
	}
	return o.Verdict == Fits
}

// addFix adds claims that were found to fit as a fix, unless admission would refuse them.
func (fs *fixSearch) addFix(summary string, cs Claims, n *Node, move []Holding) {
	// Another class may have demands of its own, such as limits for MPS.
	if len(fs.Refusals(cs)) > len(fs.Refusals(fs.Pending)) {
		return
	}
	if len(changes(fs.Pending, fs.repaired)) > 0 {
		summary = joinSummaries("Correct the request", summary)
	}
	fs.Fixes = append(fs.Fixes, Fix{Summary: summary, Node: n.Name, Changes: changes(fs.Pending, cs), Move: move})
}

func joinSummaries(summaries ...string) string {
	summaries = slices.DeleteFunc(summaries, func(s string) bool { return s == "" })
	for i := 1; i < len(summaries); i++ {
		summaries[i] = strings.ToLower(summaries[i][:1]) + summaries[i][1:]
	}
	return strings.Join(summaries, ", and ")
}

func (fs *fixSearch) dropConstraint() {
	for i, c := range fs.repaired {
		for j, constraint := range c.Constraints {
			without := fs.repaired.Edited(i, func(c *resourceapi.DeviceClaim) { c.Constraints = slices.Delete(c.Constraints, j, j+1) })
			if fs.tryFix("Drop the constraint "+formatConstraint(constraint), without) {
				return
			}
		}
	}
}

// liftRule looks for room on the nodes that just one of the pod's rules excludes.
// With keepLabels it spares those that say which GPU the pod is meant for.
func (fs *fixSearch) liftRule(keepLabels bool) {
	for i, rule := range fs.NodeRules {
		nodes := fs.ExcludedOnlyBy(fs.Demand, i)
		if len(nodes) == 0 || rule.Remedy == "" || keepLabels && (rule.Remedy == DropSelector || rule.Remedy == DropAffinity) {
			continue
		}
		if o := fs.CheckFit(fs.ctx, fs.repaired, nodes, fs.usage); o.Verdict == Fits {
			fs.addFix(rule.Remedy, fs.repaired, o.Node, []Holding{})
		}
	}
}

func (fs *fixSearch) moveHolders() {
	// The holders' pods take their CPU and memory with them.
	lasting := slices.DeleteFunc(slices.Clone(fs.NodeRules), func(r NodeRule) bool { return r.Resource != "" })
	n, leaving := fs.FewestToMove(fs.ctx, fs.repaired, Admitted(lasting, fs.AllNodes), fs.HeldClaims)
	if n != nil && fs.ShortOf(n, fs.ResourcesOf(fs.Pod), leaving) != "" {
		n, leaving = fs.FewestToMove(fs.ctx, fs.repaired, fs.Eligible, fs.HeldClaims)
	}
	var move []Holding
	for _, c := range leaving {
		move = append(move, HoldingsOf(c)...)
	}
	if n != nil {
		fs.addFix(fmt.Sprintf("Move or end the %s in the way", strings.TrimPrefix(plural.Count(len(leaving), "claim"), "1 ")), fs.repaired, n, move)
	}
}

// freeOtherDevice looks for one claim whose end would free the other driver's device that is lacking.
func (fs *fixSearch) freeOtherDevice() {
	if slices.ContainsFunc(fs.Fixes, func(f Fix) bool { return len(f.Move) > 0 }) {
		return
	}
	for _, req := range fs.repaired.All() {
		if !fs.IsForOtherDriver(req) {
			continue
		}
		for _, n := range fs.Eligible {
			for _, c := range fs.OtherDriverHolders(n, req.DeviceClassName) {
				if fs.ctx.Err() != nil {
					return
				}
				if !slices.Contains(fs.HeldClaims, c) && fs.CheckFit(fs.ctx, fs.repaired, []*Node{n}, fs.UsageWithout(n, []*resourceapi.ResourceClaim{c})).Verdict == Fits {
					fs.addFix("Move or end the claim in the way", fs.repaired, n, HoldingsOf(c))
					return
				}
			}
		}
	}
}

func (ad *advisor) AdviseOnQuery(l *Listing, req ExactRequest, nodes []*Node) {
	repaired, causes := ad.repair(req, nodes)
	rounded, cause := ad.roundedDown(repaired, nodes)
	if l.Mistakes = append(l.Mistakes, causes...); cause != "" {
		repaired, l.Mistakes = rounded.ExactRequest, append(l.Mistakes, cause)
	}
	if trace := ad.Trace(repaired, nodes); len(l.Mistakes) > 0 && trace.Selected.Count() > 0 && trace.Failed.Count() == 0 {
		l.Suggestion = &Suggestion{Class: repaired.DeviceClassName, Selectors: ExpressionsOf(repaired.Selectors), Matching: trace.Selected.Count()}
	}
	l.Mistakes = append(l.Mistakes, ad.whatExists(repaired, nodes)...)
}
