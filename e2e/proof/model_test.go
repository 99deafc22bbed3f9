package proof

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/e2e/rig"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

var (
	seed       = flag.Uint64("seed", 1, "seed of the model test")
	operations = flag.Int("operations", 2000, "calls and mishaps in the model test")
	crashes    = flag.Int("crashes", 20, "crashes in the middle of a call in the model test")
)

const (
	// poolSize is how many claims exist. Most are used many times, because
	// creating one costs more than preparing it.
	poolSize = 150
	// steadyShare is the part of the operations that one process serves unharmed.
	steadyShare = 0.3
	drainEvery  = 1000
)

// model runs rounds of concurrent calls, with mishaps between them.
type model struct {
	*node
	random *rand.Rand
	// crashing says whether the plugin may be killed.
	crashing bool
	// undo ends the troubles in force.
	undo []func()

	operations, crashes, lastDrain int
	tally                          map[string]int
}

func TestModel(t *testing.T) {
	t.Logf("seed %d", *seed)
	m := &model{random: rand.New(rand.NewPCG(*seed, 0)), tally: map[string]int{}}
	m.node = newNode(t, "H100-80GB:2,H100-80GB:2+mig,A100-40GB:1+mig,L4:1", func(r *rig.Rig) {
		r.Must(r.Machine.SetTimeSlice(5, hardware.TimeSliceShort))
		r.Must(r.Machine.SetQuirks(1, hardware.Quirks{FreshMIGUUIDs: true, ConstantMaxMIGCount: true}))
	})
	m.startFirst()
	m.stop()
	for range poolSize {
		m.drawClaim()
	}
	began := time.Now()
	steady := int(steadyShare * float64(*operations))
	m.runCrashing(*operations-steady, *crashes)
	m.runSteady(steady)

	t.Logf("%d operations with %d crashes in %s", m.operations, m.crashes, time.Since(began).Round(time.Second))
	for _, what := range slices.Sorted(maps.Keys(m.tally)) {
		t.Logf("%7d %s", m.tally[what], what)
	}
}

func (m *model) runCrashing(operations, crashes int) {
	m.crashing = true
	m.restart()
	for m.operations < operations || m.crashes < crashes || slices.ContainsFunc(mishaps, m.unmet) {
		m.step(m.crashes < crashes && m.crashes*operations < m.operations*crashes)
	}
	m.drain()
	m.stop()
	m.crashing = false
}

func (m *model) runSteady(operations int) {
	meter := newMeter(m.t, m.Rig)
	m.restart("--http-address", meter.address, "--https-address", meter.scraper.Address)
	m.eventually(meter.ready)
	for end := m.operations + operations; m.operations < end; {
		m.step(false)
		meter.read()
	}
	m.drain()
	meter.checkFlat(operations)
}

// restart mostly leaves retries to the test, as a refusal then costs no time.
func (m *model) restart(flags ...string) {
	retryFor := "0"
	if m.crashing && m.chance(0.2) {
		retryFor = "30ms"
	}
	m.start(append(flags, "--collect-interval=500ms", "--retry-for="+retryFor)...)
}

func (m *model) count(what string) {
	if m.operations++; m.operations%10_000 == 0 {
		m.t.Logf("%d operations, %d crashes", m.operations, m.crashes)
	}
	m.tally[what]++
}

func (m *model) step(crash bool) {
	m.drawMishaps()
	if crash {
		m.armCrash()
	}
	prepares, releases := m.drawRound()
	refusals, broken := m.call(prepares, releases)
	switch {
	case crash:
		m.stop()
		if broken != nil {
			m.crashes++
		}
		m.restart()
	case broken != nil:
		m.t.Fatalf("a call broke although the plugin was not killed: %v", broken)
	default:
		m.check()
		for _, c := range prepares {
			if refusal := refusals[c]; refusal != nil {
				m.eventually(func() error { return m.challenge(c, &refusal) })
			}
		}
	}
	m.check()
	if m.operations-m.lastDrain >= drainEvery {
		m.drain()
	}
}

func (m *model) armCrash() {
	if m.chance(0.4) {
		m.Must(m.Machine.KillAfter(1 + m.random.IntN(6)))
		return
	}
	left, end := 1+m.random.IntN(12), pick(m, dieBefore, dieAfter)
	m.tripwire.set(func(write) fate {
		if left--; left == 0 {
			return end
		}
		return survive
	})
}

// call makes all the calls at once. It returns Prepare's refusals, and the
// error of a call that broke, if any did.
func (m *model) call(prepares, releases []*claim) (refusals map[*claim]error, broken error) {
	var (
		calls sync.WaitGroup
		mu    sync.Mutex
	)
	refusals = map[*claim]error{}
	run := func(name string, do func(*claim) error, c *claim) {
		err := do(c)
		mu.Lock()
		defer mu.Unlock()
		switch {
		case err == nil:
			m.count(name + " succeeded")
		case refused(err):
			m.count(name + " refused")
			refusals[c] = err
		default:
			m.count(name + " broken by a crash")
			broken = err
		}
	}
	for _, c := range prepares {
		calls.Go(func() { run("Prepare", m.prepare, c) })
	}
	for _, c := range releases {
		calls.Go(func() { run("Unprepare", m.unprepare, c) })
	}
	calls.Wait()
	return refusals, broken
}

// challenge returns nil if a refusal is justified as things stand. Otherwise
// it asks again, as the kubelet would, since the cause may have passed.
func (m *model) challenge(c *claim, refusal *error) error {
	if c.has(func(d device) bool { return m.boards[d.gpu].troubled }) {
		return nil
	}
	complaint := "fits, but is refused"
	if slices.ContainsFunc(m.in(running), c.excludes) {
		complaint = "overlaps a holder, but the refusal names none"
		if slices.ContainsFunc(m.in(running, unsure, abandoned), func(holder *claim) bool {
			return c.excludes(holder) && strings.Contains((*refusal).Error(), rig.Namespace+"/"+holder.object.Name)
		}) {
			m.tally["of the refusals named the holder"]++
			return nil
		}
	} else if !m.fits(c, m.in(running, unsure)) {
		return nil
	}
	if *refusal = m.prepare(c); *refusal == nil {
		m.tally["of the refusals were served on a retry"]++
		return nil
	}
	return fmt.Errorf("%s %s: %w", c, complaint, *refusal)
}

// fits says whether neither the rivals nor foreign partitions stand in a claim's way.
func (m *model) fits(c *claim, rivals []*claim) bool {
	together := append(slices.DeleteFunc(slices.Clone(rivals), func(rival *claim) bool { return rival == c }), c)
	for _, d := range c.devices {
		if overbooked(d, together) {
			return false
		}
		for _, instance := range m.boards[d.gpu].foreign {
			if foreign := deviceOf(d.gpu, instance); d.competes(foreign) && (d != foreign || len(instance.Compute) == 0) {
				return false
			}
		}
	}
	return !slices.ContainsFunc(rivals, c.competes)
}

// drain ends every trouble, hint and claim, and waits for all capacity to return.
func (m *model) drain() {
	m.note("drain")
	m.heal()
	m.SetSpec(m.plainSpec())
	_, broken := m.call(nil, m.in(running, unsure))
	m.Must(broken)
	m.awaitRest(nil)
	m.forgetAbandoned()
	m.lastDrain = m.operations
	m.tally["times all capacity returned"]++
}

func (m *model) forgetAbandoned() {
	m.claims = slices.DeleteFunc(m.claims, func(c *claim) bool { return c.phase == abandoned })
}
