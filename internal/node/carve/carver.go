package carve

import (
	"fmt"
	"slices"

	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Hardware is one GPU. Any call may block for long.
type Hardware interface {
	Layout() (gpu.Layout, error)
	Fabric() (gpu.Fabric, error)
	// Description is as of the last Layout, which may have learned the profiles.
	Description() *gpu.GPU
	SetMIG(enabled bool) error
	// CreateInstance leaves a partition half built, and CreateCompute finishes it.
	CreateInstance(gpu.Partition) error
	CreateCompute(gpu.Partition) error
	Destroy(gpu.Partition) error
	TimeSlice() (gpu.TimeSlice, error)
	SetTimeSlice(gpu.TimeSlice) error
	ComputeMode() (gpu.ComputeMode, error)
	SetComputeMode(gpu.ComputeMode) error
}

// Journal keeps GPU records by UUID.
type Journal interface {
	Save(uuid string, own record.Changes) error
	Delete(uuid string) error
	SaveProfiles(*gpu.GPU) error
}

// Carver changes one GPU. It is not safe for concurrent use: see Worker.
type Carver struct {
	gpu      *gpu.GPU
	hardware Hardware
	journal  Journal
	log      Log
	// own is the record as it is on disk.
	own      record.Changes
	refusals refusals
	fabric   fabricWatch
	// timeSlice is the interval last applied, kept because reading it is slow.
	timeSlice     gpu.TimeSlice
	profilesSaved bool
}

// NewCarver takes over a GPU, given the record of what Kerf did to it so far.
func NewCarver(g *gpu.GPU, hardware Hardware, journal Journal, own record.Changes, clock clock.PassiveClock, log Log) *Carver {
	return &Carver{gpu: g, hardware: hardware, journal: journal, log: log, own: own, refusals: refusals{clock: clock}, fabric: fabricWatch{clock: clock}}
}

// Occasion says why a GPU is being converged.
type Occasion int

const (
	// ForClaim is for a caller who waits: every setting is read again, and no
	// time is spent on hints.
	ForClaim Occasion = iota
	// InBackground also carves one hinted partition.
	InBackground
)

// Converge makes one attempt to bring the GPU to what is wanted. Each change is
// recorded before it is made, and one that fails does not stop the others.
func (c *Carver) Converge(want Want, occasion Occasion) Outcome {
	p := pass{Carver: c, occasion: occasion}
	if p.observe() {
		described, hadMIG := c.gpu, p.layout.MIGEnabled
		p.want = p.checkFabric(want)
		p.run(resolve(c.gpu, p.layout, c.own, p.want))
		// MIG may have been switched on only to learn the profiles.
		if c.gpu != described && p.refresh() {
			hadMIG = true
			p.run(resolve(c.gpu, p.layout, c.own, p.want))
		}
		p.saveProfiles()
		if hadMIG && !p.layout.MIGEnabled {
			// The GPU may have to register anew.
			c.fabric.read(c.hardware, p.layout)
		}
	}
	outcome := Outcome{
		Layout:     p.layout,
		Own:        c.own,
		Failures:   p.failures,
		Refused:    c.refusals.standing(),
		Unfinished: p.unfinished,

		Fabric:          c.fabric.state,
		FabricInTrouble: c.fabric.inTrouble(),
	}
	outcome.Missing = outcome.missing(want.Held)
	return outcome
}

// pass is one call of Converge.
type pass struct {
	*Carver
	occasion   Occasion
	want       Want
	layout     gpu.Layout
	failures   []Failure
	unfinished bool
	// stale says that the hardware was changed since the layout was read.
	stale bool
	// lost are partitions that were recorded but not made after all.
	lost []gpu.Partition
}

// checkFabric reads the fabric unless the GPU is held in partitions, which do not
// use it, and keeps none ready on a GPU that has yet to register.
func (p *pass) checkFabric(want Want) Want {
	if slices.ContainsFunc(want.Held, func(use gpu.Use) bool { return use.Form == gpu.MIG }) {
		return want
	}
	if p.fabric.read(p.hardware, p.layout); p.fabric.needsEmptyGPU() {
		want.Ready = nil
	}
	return want
}

func (p *pass) run(t target) {
	for _, instance := range p.layout.Instances {
		if !p.own.Owns(instance.Partition) || t.keeps(instance.Partition) {
			continue
		}
		if p.change(Destroy, instance.Partition, func() error { return p.hardware.Destroy(instance.Partition) }) {
			p.logDestroyed(t, instance.Partition)
		}
	}
	if !p.refresh() {
		return
	}
	missing := p.missing(t)
	if !p.recordIntent(t, missing) {
		return
	}
	// Settings exist only while MIG is off: they go before it is switched on,
	// and after it is switched off.
	if t.mig && p.configure(t) || !t.mig {
		p.switchMode(t)
	}
	if !p.refresh() {
		return
	}
	if !t.mig {
		p.configure(t)
	}
	for _, partition := range missing {
		if p.layout.MIGEnabled && p.create(partition) {
			p.logCreated(t, partition)
		}
	}
	if p.refresh() {
		p.recordResult(t)
	}
}

// missing lists the partitions to create or finish in this pass.
func (p *pass) missing(t target) []gpu.Partition {
	if !p.gpu.CanCarve(p.layout.MIGEnabled) {
		return nil
	}
	existing := gpu.PartitionsOf(p.layout.Instances)
	needsNoWork := func(partition gpu.Partition) bool {
		instance, exists := p.layout.Instance(partition)
		if exists {
			return len(instance.Computes) > 0 || !p.own.Owns(partition)
		}
		return slices.ContainsFunc(existing, partition.Overlaps)
	}
	missing := slices.DeleteFunc(slices.Clone(t.held), needsNoWork)
	hinted := slices.DeleteFunc(slices.Clone(t.hinted), needsNoWork)
	if p.occasion == InBackground && len(hinted) > 0 {
		// One at a time, so that a claim never waits behind more than one.
		missing, hinted = append(missing, hinted[0]), hinted[1:]
	}
	p.unfinished = len(hinted) > 0
	return missing
}

// recordIntent records the partitions about to be made and the mode about to be left.
func (p *pass) recordIntent(t target, missing []gpu.Partition) bool {
	own := p.ownInLayout()
	for _, partition := range missing {
		if !own.Owns(partition) {
			own.Partitions = append(own.Partitions, record.Partition(partition))
		}
	}
	if t.mig != p.layout.MIGEnabled && own.Before.MIGMode == "" {
		own.Before.MIGMode = record.MIGDisabled
		if p.layout.MIGEnabled {
			own.Before.MIGMode = record.MIGEnabled
		}
	}
	adds := own.Before != p.own.Before || slices.ContainsFunc(missing, func(m gpu.Partition) bool { return !p.own.Owns(m) })
	return !adds || p.save(own)
}

func (p *pass) switchMode(t target) {
	// A refused switch stays pending, and would take effect at the next reset.
	leftPending := p.own.Before.MIGMode != "" && p.layout.MIGPending != t.mig
	if p.layout.MIGEnabled == t.mig && !leftPending || !t.mig && len(p.layout.Instances) > 0 {
		return
	}
	step := DisableMIG
	if t.mig {
		step = EnableMIG
	}
	if p.change(step, gpu.Partition{}, func() error { return p.hardware.SetMIG(t.mig) }) {
		p.logMode(t)
	}
}

func (p *pass) create(partition gpu.Partition) bool {
	return p.change(Create, partition, func() error {
		if _, halfBuilt := p.layout.Instance(partition); !halfBuilt {
			if err := p.hardware.CreateInstance(partition); err != nil {
				// If it exists now, somebody else was quicker.
				p.lost = append(p.lost, partition)
				return err
			}
		}
		return p.hardware.CreateCompute(partition)
	})
}

// recordResult removes from the record what has been undone.
func (p *pass) recordResult(t target) {
	own := p.ownInLayout()
	atRest := p.layout.MIGEnabled == own.RestingMIG(p.layout) && p.layout.MIGPending == p.layout.MIGEnabled
	// Somebody else's partitions need MIG, so the mode is now theirs.
	if atRest && t.mig == p.layout.MIGEnabled || len(own.Foreign(p.layout)) > 0 {
		own.Before.MIGMode = ""
	}
	p.save(own)
	p.refusals.dropObsolete(p.layout, t)
}

// ownInLayout is the record without the partitions that no longer exist.
func (p *pass) ownInLayout() record.Changes {
	own := p.own
	own.Partitions = slices.DeleteFunc(slices.Clone(own.Partitions), func(stored record.Partition) bool {
		_, exists := p.layout.Instance(gpu.Partition(stored))
		return !exists || slices.Contains(p.lost, gpu.Partition(stored))
	})
	return own
}

func (p *pass) save(own record.Changes) bool {
	if own.Equal(p.own) {
		return true
	}
	return p.attempt(Record, gpu.Partition{}, func() (err error) {
		if own.Empty() {
			err = p.journal.Delete(p.gpu.UUID)
		} else {
			err = p.journal.Save(p.gpu.UUID, own)
		}
		if err != nil {
			return fmt.Errorf("%w; check the node's disk", err)
		}
		p.own = own
		return nil
	})
}

// saveProfiles spares later starts the switch that shows the profiles.
func (p *pass) saveProfiles() {
	if p.gpu.ProfilesNeedMIG && !p.gpu.ProfilesUnknown() && !p.profilesSaved {
		p.profilesSaved = p.attempt(Record, gpu.Partition{}, func() error { return p.journal.SaveProfiles(p.gpu) })
	}
}

func (p *pass) observe() bool {
	return p.attempt(Observe, gpu.Partition{}, func() error {
		layout, err := p.hardware.Layout()
		if err == nil {
			p.gpu, p.layout, p.stale = p.hardware.Description(), layout, false
			p.fabric.see(layout)
		}
		return err
	})
}

func (p *pass) refresh() bool {
	return !p.stale || p.observe()
}

func (p *pass) change(step Step, partition gpu.Partition, do func() error) bool {
	p.stale = true
	return p.attempt(step, partition, do)
}

func (p *pass) attempt(step Step, partition gpu.Partition, do func() error) bool {
	failure := Failure{Step: step, Partition: partition, Err: do()}
	p.refusals.note(failure)
	if failure.Err != nil {
		p.failures = append(p.failures, failure)
	}
	return failure.Err == nil
}
