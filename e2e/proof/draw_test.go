package proof

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/sim/catalog"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func (m *model) chance(probability float64) bool {
	return m.random.Float64() < probability
}

func pick[T any](m *model, choices ...T) T {
	return choices[m.random.IntN(len(choices))]
}

// drawClaim adds a claim for up to three devices to the pool.
func (m *model) drawClaim() {
	var devices []device
	for range pick(m, 1, 1, 1, 1, 2, 3) {
		d := m.drawDevice(pick(m, m.boards...))
		if !slices.Contains(devices, d) && !slices.ContainsFunc(devices, d.competes) {
			devices = append(devices, d)
		}
	}
	var interval *hardware.TimeSlice
	if m.chance(0.25) {
		interval = new(pick(m, hardware.TimeSliceDefault, hardware.TimeSliceShort, hardware.TimeSliceMedium, hardware.TimeSliceLong))
	}
	c := m.allocate(interval, devices...)
	c.share = share{pick[int64](m, 100, 250, 400, 750), pick[int64](m, 100, 250, 500, 600)}
	if c.has(func(d device) bool { return d.form == shared }) {
		m.assign(c)
	}
}

func (m *model) drawDevice(b *board) device {
	board := b.Board()
	// Kerf never switches an Ampere's mode.
	partitionsOnly := b.MIG && board.Architecture == catalog.Ampere
	switch {
	case m.chance(0.04):
		return device{gpu: b.Index, form: monitor}
	case !board.HasMIG() || !partitionsOnly && m.chance(0.3):
		return device{gpu: b.Index, form: pick(m, whole, shared, shared)}
	case m.chance(0.4):
		return m.drawPlacement(b, board.Profiles[0])
	default:
		return m.drawPlacement(b, pick(m, board.Profiles...))
	}
}

func (m *model) drawPlacement(b *board, profile catalog.Profile) device {
	return b.partition(profile.Name, pick(m, profile.Starts...))
}

// drawRound chooses calls to make at once, at most one for each claim.
func (m *model) drawRound() (prepares, releases []*claim) {
	rivals := m.in(running, unsure)
	for _, c := range rivals {
		switch {
		case m.chance(0.45):
			releases = append(releases, c)
		case c.phase == unsure && m.chance(0.7), m.chance(0.1):
			prepares = append(prepares, c)
		}
	}
	candidates := m.in(idle)
	for range 40 {
		// A few are a scheduler's mistake, or race with the release of their device.
		if c := pick(m, candidates...); !slices.Contains(prepares, c) && (m.fits(c, rivals) || m.chance(0.04)) {
			prepares, rivals = append(prepares, c), append(rivals, c)
		}
	}
	return prepares, releases
}
