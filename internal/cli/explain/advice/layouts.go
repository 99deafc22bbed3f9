package advice

import (
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const noPlaceInLayout = "It takes only a device of a GPUPolicy's fixed layout, and no such device is free. kerf doctor names the policies that select no GPU, " +
	"and the label that a node needs for them. Otherwise other pods have the places."

// asksForLayout marks a request of a plan, which other devices would undo.
func asksForLayout(req explain.ExactRequest) bool {
	return slices.ContainsFunc(explain.ExpressionsOf(req.Selectors), func(e string) bool { return strings.Contains(e, gpu.FixedLayoutAttribute) })
}
