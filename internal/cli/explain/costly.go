package explain

import (
	"context"
	"errors"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// tooCostly says whether kerf-scheduler would refuse to evaluate the selectors.
// Those that the API server would refuse are left to the funnel, which says why.
func (w *World) tooCostly(ctx context.Context, cs claims) bool {
	w.fleet.GiveUp = func() bool { return ctx.Err() != nil }
	defer func() { w.fleet.GiveUp = nil }()
	if !errors.Is(w.fleet.Vet(cs.specs(), w.Classes), fleet.TooCostly) {
		return false
	}
	for _, a := range cs.asks() {
		for _, expression := range expressionsOf(a.Selectors) {
			if w.compile(expression).refused != nil {
				return false
			}
		}
	}
	return true
}
