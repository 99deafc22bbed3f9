package gang

import (
	"slices"
	"time"
)

// PreferFor is how long a gang waits for the level that it prefers before it takes a wider domain.
const PreferFor = 30 * time.Minute

// Declines says whether a gang should pass over a plan of Place and wait for the level that it prefers.
// It does for PreferFor, unless some members run already, or no domain of that level could hold it even without the running.
func Declines(problem Problem, plan Plan, preferred string, running Victims) bool {
	if preferred == "" || problem.Waited >= PreferFor || len(problem.Near) > 0 {
		return false
	}
	domains := problem.Topology.Domains(preferred)
	if len(domains) == 0 || plan.Domain.Depth >= domains[0].Depth {
		return false
	}
	empty := newEviction(newPlanner(problem, running.All, false), running).emptied()
	return slices.ContainsFunc(empty.candidates(), func(d *Domain) bool {
		if d.Level != preferred {
			return false
		}
		t, fits := empty.try(d)
		return fits && empty.verify(t)
	})
}
