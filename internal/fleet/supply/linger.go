package supply

import (
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// LingerTime covers the moment between the scheduler allocating a device and
// the node hearing of it.
const LingerTime = 30 * time.Second

// Memory remembers when devices were last on offer. The zero value is ready.
type Memory struct {
	offered map[string]map[gpu.Device]time.Time
}

// Linger fills in the offerings' Lingering devices.
func (m *Memory) Linger(offerings []Offering, now time.Time) {
	next := map[string]map[gpu.Device]time.Time{}
	for i := range offerings {
		offering := &offerings[i]
		// The zero time marks a device that is still on offer.
		withdrawn := map[gpu.Device]time.Time{}
		for _, d := range offering.Available() {
			withdrawn[d] = time.Time{}
		}
		for d, since := range m.offered[offering.GPU.UUID] {
			if _, available := withdrawn[d]; available {
				continue
			}
			if since.IsZero() {
				since = now
			}
			if now.Sub(since) < LingerTime {
				withdrawn[d] = since
				offering.Lingering = append(offering.Lingering, d)
			}
		}
		next[offering.GPU.UUID] = withdrawn
	}
	m.offered = next
}
