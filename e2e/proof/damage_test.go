package proof

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
)

// damageRecords spoils the records of some GPUs and some running claims.
func (m *model) damageRecords(*board) bool {
	if !m.crashing {
		return false
	}
	// Only a running claim's spec vouches for its partitions, so the others end first.
	_, broken := m.call(nil, slices.DeleteFunc(m.in(running, unsure), func(c *claim) bool { return len(c.grants) == len(c.devices) }))
	m.Must(broken)
	m.eventually(func() error {
		if i := slices.IndexFunc(m.in(abandoned), m.hasFiles); i >= 0 {
			return fmt.Errorf("%s is never collected", m.in(abandoned)[i])
		}
		return nil
	})
	m.stop()
	m.forgetAbandoned()
	for _, c := range m.in(running) {
		if m.chance(0.3) {
			m.damage(m.claimRecord(c))
		}
	}
	for _, b := range m.boards {
		if m.chance(0.6) && m.damage(m.gpuRecord(b)) {
			m.disown(b)
		}
	}
	m.restart()
	return true
}

func (m *model) damage(path string) bool {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false
	}
	m.Must(err)
	m.note("damage %s", path)
	switch at := m.random.IntN(len(content)); m.random.IntN(3) {
	case 0:
		m.Must(os.Remove(path))
	case 1:
		m.Must(os.Truncate(path, int64(at)))
	default:
		content[at] ^= 1
		m.Must(os.WriteFile(path, content, 0o600))
	}
	return true
}

// disown follows the loss of a GPU's record: what no running claim accounts
// for must from then on be treated as somebody else's.
func (m *model) disown(b *board) {
	g := m.GPUs()[b.Index]
	var held, intervalAsked bool
	for _, c := range m.in(running) {
		for _, d := range c.devices {
			if d.gpu == b.Index && d.form != monitor {
				held, intervalAsked = true, intervalAsked || d.form != partition && c.interval != nil
			}
		}
	}
	orphans := m.unheld(g)
	b.foreign = append(b.foreign, orphans...)
	if !held || len(orphans) > 0 {
		b.modes.Insert(g.MIG)
	}
	if !intervalAsked {
		b.intervals.Insert(g.TimeSlice)
	}
	if g.PendingMIG != g.MIG {
		// Nothing says any more who asked for that mode.
		m.heal()
		m.Must(m.Machine.SetMIG(b.Index, g.MIG))
	}
}
