package proof

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/rig"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/catalog"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// mishap is something that the world outside does between two rounds.
type mishap struct {
	name   string
	chance float64
	// act says whether it found something to do. Not every act needs a GPU.
	act func(*model, *board) bool
}

var mishaps = []mishap{
	{"troubles ended", 0.25, func(m *model, _ *board) bool { return m.heal() }},
	{"NVML errors injected", 0.12, (*model).injectError},
	{"outside processes", 0.06, (*model).occupy},
	{"stray processes", 0.008, (*model).stray},
	{"claims allocated anew", 0.012, (*model).reallocate},
	{"GPUs lost", 0.02, (*model).lose},
	{"GPUs reset", 0.02, (*model).reset},
	{"containers restarted after a reset", 0.012, (*model).resetAndRestart},
	{"foreign partitions made", 0.2, (*model).makeForeign},
	{"foreign partitions destroyed", 0.4, (*model).destroyForeign},
	{"changes of hints", 0.05, (*model).hint},
	{"claims abandoned", 0.03, (*model).abandon},
	{"claims replaced", 0.3, (*model).replace},
	{"records damaged or removed", 0.02, (*model).damageRecords},
	{"reboots", 0.012, (*model).reboot},
}

func (m *model) drawMishaps() {
	for _, mishap := range mishaps {
		// Even a short run must meet every kind.
		due := m.chance(mishap.chance) || m.unmet(mishap) && m.chance(0.1)
		if b := pick(m, m.boards...); due && mishap.act(m, b) {
			m.note("%s (GPU %d)", mishap.name, b.Index)
			m.count(mishap.name)
		}
	}
}

func (m *model) unmet(mishap mishap) bool { return m.tally[mishap.name] == 0 }

func (m *model) trouble(b *board, undo func() error) bool {
	b.troubled = true
	m.undo = append(m.undo, func() { m.Must(undo()) })
	return true
}

func (m *model) heal() bool {
	troubles := m.undo
	for _, undo := range troubles {
		undo()
	}
	m.undo = nil
	for _, b := range m.boards {
		b.troubled = false
	}
	return len(troubles) > 0
}

func (m *model) injectError(b *board) bool {
	fault := sim.Fault{
		Call: pick(m, sim.AnyCall, sim.SMICall, "DeviceSetMigMode", "DeviceGetMigMode", "DeviceGetGpuInstances", "DeviceCreateGpuInstanceWithPlacement",
			"GpuInstanceCreateComputeInstance", "ComputeInstanceDestroy", "GpuInstanceDestroy"),
		GPUs:   []int{b.Index},
		Return: pick(m, hardware.ErrUnknown, hardware.ErrInUse, hardware.ErrInsufficientResources),
		Skip:   m.random.IntN(3),
		Times:  m.random.IntN(4),
	}
	if fault.Call == sim.AnyCall {
		fault.Skip = m.random.IntN(100)
	}
	fault.Activation = fault.Call == "DeviceSetMigMode" && m.chance(0.5)
	m.note("inject %+v", fault)
	m.Must(m.Machine.Inject(fault))
	return m.trouble(b, m.Machine.ClearFaults)
}

// occupy has an agent hold an instance or the GPU, which blocks a destroy or a
// change of mode.
func (m *model) occupy(b *board) bool {
	held, pid := sim.WholeGPU, m.operations+1
	if instances := m.GPUs()[b.Index].Instances; len(instances) > 0 {
		held = pick(m, instances...).ID
	}
	return m.Machine.Hold(b.Index, held, sim.Process{PID: pid, Leaked: m.chance(0.5)}) == nil && m.trouble(b, func() error {
		// A reset may have ended it.
		if err := m.Machine.Release(b.Index, pid); !errors.Is(err, hardware.ErrNotFound) {
			return err
		}
		return nil
	})
}

func (m *model) lose(b *board) bool {
	m.Must(m.Machine.LoseGPU(b.Index))
	return m.trouble(b, func() error { return m.Machine.RestoreGPU(b.Index) })
}

// reset leaves the GPU's claims its holders. Kerf may then restore either the
// values from before, or those that the reset left.
func (m *model) reset(b *board) bool {
	m.Must(m.Machine.ResetGPU(b.Index))
	b.foreign = nil
	b.modes.Insert(b.MIG && b.Board().Architecture == catalog.Ampere)
	b.intervals.Insert(hardware.TimeSliceDefault)
	for _, c := range m.in(running) {
		for d := range c.grants {
			if d.gpu == b.Index {
				delete(c.grants, d)
			}
		}
	}
	return true
}

// foreignProfile is the one that the operator makes. No hint names it.
func foreignProfile(b *board) catalog.Profile { return b.Board().Profiles[2] }

func (m *model) claimed(match func(device) bool) bool {
	return slices.ContainsFunc(m.in(running, unsure, abandoned), func(c *claim) bool { return c.has(match) })
}

// makeForeign steers clear of a known limit: Kerf would take a partition for
// its own while its record lists one of that profile and placement.
func (m *model) makeForeign(b *board) bool {
	if !b.Board().HasMIG() {
		return false
	}
	d := m.drawPlacement(b, foreignProfile(b))
	if record, _ := os.ReadFile(m.gpuRecord(b)); m.claimed(d.overlaps) || strings.Contains(string(record), fmt.Sprintf(`%q,"start":%d`, d.profile, d.start)) {
		return false
	}
	instance, err := pick(m, m.Machine.CreateInstance, m.Machine.CreateInstance, m.Machine.CreateBareInstance)(b.Index, d.profile, d.start)
	if err == nil {
		b.foreign = append(b.foreign, instance)
		// The mode is then the operator's.
		b.modes.Insert(true)
	}
	return err == nil
}

func (m *model) destroyForeign(b *board) bool {
	before := len(b.foreign)
	b.foreign = slices.DeleteFunc(b.foreign, func(instance sim.Instance) bool {
		return !b.troubled && !m.claimed(deviceOf(b.Index, instance).overlaps) && m.Machine.DestroyInstance(b.Index, instance.ID) == nil
	})
	return len(b.foreign) < before
}

// hint plays a controller that is out of date: it lists allocations at random.
func (m *model) hint(*board) bool {
	spec := m.plainSpec()
	for i, b := range m.boards {
		if board := b.Board(); board.HasMIG() && m.chance(0.2) {
			spec.GPUs[i].KeepReady = []v1alpha1.ReadyPartitions{
				{Profile: v1alpha1.ProfileName(board.Profiles[3].Name), Count: 1},
				{Profile: v1alpha1.ProfileName(board.Profiles[0].Name), Count: 1 + m.random.Int32N(3)},
			}
		}
	}
	for i := range m.random.IntN(5) {
		c := pick(m, m.claims...)
		if !c.has(func(d device) bool { return d.form == partition && d.profile == foreignProfile(m.boards[d.gpu]).Name }) {
			spec.Allocations = append(spec.Allocations, v1alpha1.Allocation{
				ClaimReference: v1alpha1.ClaimReference{Namespace: rig.Namespace, Name: c.object.Name, UID: types.UID(fmt.Sprint("stale-", i))},
				Devices:        m.names(c.devices),
			})
		}
	}
	m.SetSpec(spec)
	return true
}

func (m *model) abandon(*board) bool {
	holders := m.in(running, unsure)
	if len(holders) == 0 {
		return false
	}
	c := pick(m, holders...)
	m.note("abandon %s", c)
	c.enter(abandoned)
	m.Delete(c.object)
	m.drawClaim()
	return true
}

// replace keeps new claims and new UIDs coming.
func (m *model) replace(*board) bool {
	old := pick(m, m.in(idle)...)
	m.Delete(old.object)
	m.claims = slices.DeleteFunc(m.claims, func(c *claim) bool { return c == old })
	m.drawClaim()
	return true
}

// reboot keeps the records and loses all that they describe.
func (m *model) reboot(*board) bool {
	if !m.crashing {
		return false
	}
	m.stop()
	m.Must(errors.Join(m.Machine.Reboot(), os.RemoveAll(m.CDIDir())))
	for _, c := range m.in(running) {
		c.enter(unsure)
	}
	for i, b := range m.boards {
		if b.MIG {
			m.Must(m.Machine.SetMIG(i, true))
		} else {
			m.Must(m.Machine.SetTimeSlice(i, b.TimeSlice))
		}
		m.boards[i] = newBoard(b.GPU)
		m.boards[i].troubled = b.troubled
	}
	m.restart()
	return true
}
