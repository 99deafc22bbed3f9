package explain

import (
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

func (w *World) mpsSupport() key { return key{attributes, w.Driver, "mpsSupport"} }

// hasMPSSupport says whether some of the devices have that value of the attribute.
func (w *World) hasMPSSupport(s selection, value string) bool {
	return slices.ContainsFunc(w.valuesOf(s, w.mpsSupport()), func(v string) bool { return strings.Trim(v, `"`) == value })
}

// lackingShares says why none of some devices is an MPS share, if MPS is why.
func (w *World) lackingShares(s selection) []string {
	if !w.hasMPSSupport(s, gpu.MPSUnsupported) {
		return nil
	}
	return []string{"A node offers no MPS shares while it has no running kerf-mps pod, or its driver lacks the MPS programs. kerf doctor says which."}
}
