package cost

import (
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// slack is how far, in seconds, a scrape's values may lag or lead its timestamp.
	slack = 2
	// epsilon, in GPU-seconds, is above the error in the plugin's sums of floats.
	epsilon = 0.01
)

type gpuKey struct{ node, uuid string }

type claimKey struct{ namespace, name, uid, device string }

// counters are a claim's GPU-seconds on one device, or a rise in them.
type counters struct {
	allocated, busy float64
	measured        bool
}

// reading is one GPU's counters at a scrape, or their last values in a step.
type reading struct {
	// time is zero if the GPU was not being scraped at the end of the step.
	time                   time.Time
	allocated, unallocated float64
	claims                 map[claimKey]counters
}

// age is how long the plugin had run, since the two counters together rise by one each second.
func (r *reading) age() float64 { return r.allocated + r.unallocated }

func (r *reading) started() time.Time {
	return r.time.Add(-time.Duration(r.age() * float64(time.Second)))
}

// meter turns one GPU's readings, in the order of time, into the time that it was used.
type meter struct {
	window span
	// last is nil before the first reading.
	last *reading
	// risen is what has been counted since the last call of drain.
	risen reading
	gaps  []gap
	// interrupted are the claims at the edges of long, uncounted gaps.
	interrupted []claimKey
	// late is the first reading, if its plugin began long after the window.
	late *reading
}

type gap struct {
	kind GapKind
	span
}

// takeStep takes the last values of a step, if no finer samples are needed: the
// plugin ran throughout, and the claims account for all allocated time.
func (m *meter) takeStep(step span, r *reading) bool {
	if m.last == nil || r.time.IsZero() || step.from.Sub(m.last.time) > lookback || r.started().Sub(m.last.started()).Abs().Seconds() > slack {
		return false
	}
	rise, claimed := r.since(m.last), 0.0
	for _, c := range rise.claims {
		claimed += c.allocated
	}
	if r.age() < m.last.age() || math.Abs(claimed-rise.allocated) > epsilon {
		return false
	}
	m.countRise(rise)
	m.last = r
	return true
}

// scrape takes the next scrape, from whichever Prometheus or plugin pod.
func (m *meter) scrape(r *reading) {
	switch {
	case m.last == nil && m.window.from.Sub(r.started()).Seconds() > slack:
		// There is no telling how much of its counters is from before the window.
		m.addGap(BeforeFirstSample, m.window.from, r.time, r)
	case m.last == nil:
		m.addGap(BeforeFirstSample, m.window.from, r.started())
		m.begin(r)
		if r.started().Sub(m.window.from) > lookback {
			m.late = r
		}
	case !r.time.After(m.last.time):
		return
	case r.started().Sub(m.last.started()).Seconds() > slack && m.last.time.Sub(r.started()).Seconds() < slack:
		m.addGap(Restart, m.last.time, r.started(), m.last, r)
		m.begin(r)
	case r.age() <= m.last.age():
		// Two Prometheuses' scrapes crossed, or the plugin was replaced while it still ran.
		if r.started().Sub(m.last.started()) <= time.Minute {
			return
		}
	case m.last.started().Sub(r.started()) > time.Minute:
		// The replaced plugin still answers.
		return
	default:
		m.addBridgedGap(m.last.time, r.time)
		m.countRise(r.since(m.last))
	}
	m.last = r
}

// begin counts all that a new plugin has counted.
func (m *meter) begin(r *reading) {
	m.addBridgedGap(r.started(), r.time)
	m.count(r.since(&reading{}))
}

// countRise counts the rise since the last reading. Its pace tells an outage from
// a new node: a claim as old as a late plugin was prepared by an earlier one.
func (m *meter) countRise(rise reading) {
	if m.last == m.late {
		for key, c := range rise.claims {
			first, held := m.late.claims[key]
			heldFor := first.allocated / (c.allocated / rise.age())
			if held && m.late.age()-heldFor < slack {
				m.interrupted = append(m.interrupted, key)
			}
		}
	}
	m.count(rise)
}

// addBridgedGap records a time without scrapes in which the plugin's counters ran on.
func (m *meter) addBridgedGap(from, to time.Time) {
	if to.Sub(from) > lookback+slack*time.Second {
		m.addGap(Bridged, from, to)
	}
}

// addGap records a gap. The claims of the readings at its edges may have run on in it.
func (m *meter) addGap(kind GapKind, from, to time.Time, edges ...*reading) {
	if from.Before(m.window.from) {
		from = m.window.from
	}
	if to.Sub(from).Seconds() > slack {
		m.gaps = append(m.gaps, gap{kind, span{from, to}})
	}
	// Every upgrade loses some seconds, which should not cast doubt on every workload.
	if to.Sub(from) > lookback {
		for _, edge := range edges {
			m.interrupted = slices.AppendSeq(m.interrupted, maps.Keys(edge.claims))
		}
	}
}

// finish notes the end of the window. What follows a current sample belongs to the next window.
func (m *meter) finish() {
	if m.last != nil && m.window.to.Sub(m.last.time) > lookback {
		m.addGap(AfterLastSample, m.last.time, m.window.to, m.last)
	}
}

// since returns the rise from an earlier reading of the same plugin.
func (r *reading) since(before *reading) reading {
	rise := reading{
		allocated: max(0, r.allocated-before.allocated), unallocated: max(0, r.unallocated-before.unallocated),
		claims: make(map[claimKey]counters, len(r.claims)),
	}
	for key, now := range r.claims {
		was := before.claims[key]
		if now.allocated < was.allocated {
			was = counters{} // It was prepared anew.
		}
		// More than the GPU's own rise means that the claim's earlier sample is missing.
		if held := now.allocated - was.allocated; held > 0 && held <= rise.allocated+epsilon {
			rise.claims[key] = counters{held, max(0, now.busy-was.busy), now.measured}
		}
	}
	return rise
}

func (m *meter) count(rise reading) {
	m.risen.allocated += rise.allocated
	m.risen.unallocated += rise.unallocated
	if m.risen.claims == nil {
		m.risen.claims = rise.claims
		return
	}
	for key, c := range rise.claims {
		soFar := m.risen.claims[key]
		m.risen.claims[key] = counters{soFar.allocated + c.allocated, soFar.busy + c.busy, soFar.measured || c.measured}
	}
}

func (m *meter) drain() reading {
	risen := m.risen
	m.risen = reading{}
	return risen
}
