package report

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// PlanAge is how long before the page the plan was made.
func (p *Page) PlanAge() string {
	return duration.HumanDuration(max(0, p.Time.Sub(p.Plan.PlannedAt.Time)))
}

// PlanOutdated says why the plan does not describe the fleet on this page, or is empty.
func (p *Page) PlanOutdated() string {
	plan, inUse := p.Plan, 0
	for _, node := range p.Fleet.Nodes {
		if slices.ContainsFunc(node.GPUs, func(g status.GPUSummary) bool { return len(g.Holders) > 0 }) {
			inUse++
		}
	}
	switch {
	case plan.Error != "":
		return "the last round failed: " + plan.Error
	case plan.PlannedAt.IsZero():
		return "it has no date; upgrade kerf-controller"
	case p.Time.After(plan.StaleAt.Time) && plan.InProgress != nil:
		return "no plan is made while a step is under way"
	case p.Time.After(plan.StaleAt.Time):
		return "kerf-controller should have renewed it; run kerf doctor"
	case inUse != int(plan.Summary.NodesInUse):
		return fmt.Sprintf("it counts %s in use, and this page %d. A running controller plans every %s",
			plural.Count(int(plan.Summary.NodesInUse), "node"), inUse, duration.HumanDuration(plan.Interval.Duration))
	}
	return ""
}
