// Package advice tells the user of kerf explain and kerf devices what to change. The command line plugs it into
// package explain, which has the verdicts. Where new advice goes:
//
//   - a mistake in a selector, such as a misspelt name: selector_mistakes.go, listed in correct;
//   - a mistake in a class, a capacity or a constraint: repair.go;
//   - a list of what the devices do have: what_exists.go;
//   - a way to ask for less, or for something else: relax.go, or sizes.go for a size;
//   - any other kind of fix: a method of fixSearch, called from findFixes, as in node_labels.go.
//
// A fix is offered only after explain has found that it fits.
package advice

import (
	"context"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// advisor answers for one cluster.
type advisor struct{ *explain.Cluster }

// New returns the Advisor for a cluster.
func New(cl *explain.Cluster) explain.Advisor { return &advisor{cl} }

// fixSearch looks for the fixes of one demand.
type fixSearch struct {
	*advisor
	*explain.Demand
	ctx   context.Context
	usage *explain.Usage
	// repaired are the demand's claims with their mistakes corrected. The other fixes start from these.
	repaired explain.Claims
}

func (ad *advisor) Advise(ctx context.Context, d *explain.Demand) {
	for _, name := range d.Unserved {
		d.Mistakes = append(d.Mistakes, ad.whatProfilesExist(name)...)
	}
	if d.Invalid == "" && d.Verdict != explain.Allocated {
		ad.findFixes(ctx, d)
	}
	checkSchedulerName(d)
}

// findFixes corrects a demand's mistakes. If that does not make it fit, it tries each other kind of fix.
func (ad *advisor) findFixes(ctx context.Context, d *explain.Demand) {
	fs := fixSearch{advisor: ad, Demand: d, ctx: ctx, usage: ad.CurrentUsage(), repaired: d.Pending}
	otherDriver := false
	for at, req := range d.Pending.All() {
		if ad.IsForOtherDriver(req) {
			otherDriver = true
		} else if len(d.Eligible) > 0 && !explain.IsSized(d.Pending[at.Claim]) {
			fs.findMistakes(at, req)
		}
	}
	if d.Verdict != explain.Fits && !otherDriver {
		var causes []string
		fs.repaired, causes = ad.repairConstraints(fs.repaired)
		d.Mistakes = append(d.Mistakes, causes...)
	}
	if len(changes(d.Pending, fs.repaired)) > 0 && fs.tryFix("", fs.repaired) || d.Verdict == explain.Fits {
		for at, req := range fs.repaired.All() {
			if rounded, cause := ad.roundedDown(req, d.Eligible); cause != "" {
				fs.tryFix(rounded.summary, fs.repaired.With(at, rounded.ExactRequest))
			}
		}
	} else {
		fs.lowerSizes()
		if slices.ContainsFunc(d.Pending, func(c explain.Claim) bool { return !explain.IsSized(c) }) {
			fs.relaxRequests(fs.repaired, nil)
			fs.dropConstraint()
		}
		fs.liftRule(fs.replaceDiscoveryLabels())
		fs.moveHolders()
	}
	fs.dropEditsOfSizedClaims()
	if d.Verdict != explain.Fits && ctx.Err() != nil {
		d.Notes = append(d.Notes, "The search for a fix ran out of time.")
	}
}

func (fs *fixSearch) findMistakes(at explain.RequestIndex, req explain.ExactRequest) {
	repaired, causes := fs.repair(req, fs.Eligible)
	fs.repaired = fs.repaired.With(at, repaired)
	if _, cause := fs.roundedDown(repaired, fs.Eligible); cause != "" {
		causes = append(causes, cause)
	} else if fs.Verdict != explain.Fits {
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

func (fs *fixSearch) fits(cs explain.Claims) bool {
	return fs.ctx.Err() == nil && fs.CheckFit(fs.ctx, cs, fs.Eligible, fs.usage).Verdict == explain.Fits
}

// tryFix says whether the changed claims fit, and if so adds a fix.
func (fs *fixSearch) tryFix(summary string, cs explain.Claims) bool {
	fit := fs.CheckFit(fs.ctx, cs, fs.Eligible, fs.usage)
	if fit.Verdict == explain.Fits {
		fs.addFix(summary, cs, fit.Node, []explain.Holding{})
	}
	return fit.Verdict == explain.Fits
}

// addFix adds claims that were found to fit as a fix, unless admission would refuse them.
func (fs *fixSearch) addFix(summary string, cs explain.Claims, n *explain.Node, move []explain.Holding) {
	// Another class may have demands of its own, such as limits for MPS.
	if len(fs.Refusals(cs)) > len(fs.Refusals(fs.Pending)) {
		return
	}
	if len(changes(fs.Pending, fs.repaired)) > 0 {
		summary = joinSummaries("Correct the request", summary)
	}
	fs.Fixes = append(fs.Fixes, explain.Fix{Summary: summary, Node: n.Name, Changes: changes(fs.Pending, cs), Move: move})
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
		if len(nodes) == 0 || rule.Remedy == "" || keepLabels && rule.ByLabels {
			continue
		}
		if fit := fs.CheckFit(fs.ctx, fs.repaired, nodes, fs.usage); fit.Verdict == explain.Fits {
			fs.addFix(rule.Remedy, fs.repaired, fit.Node, []explain.Holding{})
		}
	}
}

func (fs *fixSearch) moveHolders() {
	if n, claims, move := fs.InTheWay(fs.ctx, fs.Demand, fs.repaired); n != nil {
		fs.addFix(fmt.Sprintf("Move or end the %s in the way", strings.TrimPrefix(plural.Count(claims, "claim"), "1 ")), fs.repaired, n, move)
	}
}

func (ad *advisor) AdviseOnQuery(l *explain.Listing, req explain.ExactRequest, nodes []*explain.Node) {
	repaired, causes := ad.repair(req, nodes)
	rounded, cause := ad.roundedDown(repaired, nodes)
	if l.Mistakes = append(l.Mistakes, causes...); cause != "" {
		repaired, l.Mistakes = rounded.ExactRequest, append(l.Mistakes, cause)
	}
	if trace := ad.Trace(repaired, nodes); len(l.Mistakes) > 0 && trace.Selected.Count() > 0 && trace.Failed.Count() == 0 {
		l.Suggestion = &explain.Suggestion{Class: repaired.DeviceClassName, Selectors: explain.ExpressionsOf(repaired.Selectors), Matching: trace.Selected.Count()}
	}
	l.Mistakes = append(l.Mistakes, ad.whatExists(repaired, nodes)...)
}
