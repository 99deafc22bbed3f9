package driver

import (
	"math/rand/v2"
	"os"
	"slices"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// A container cannot write the state, so a process there announces itself with
// a mark on the state file. The mark's offset spells out, from the highest bits
// down, the device, a seat that is the process's own, and its load.
const (
	firstMark    = 1 << 62
	instanceBits = 4
	seatBits     = 13
	memoryBits   = 18
	percentBits  = 7
	loadBits     = 1 + memoryBits + 3*percentBits
	gpuShift     = instanceBits + seatBits + loadBits
)

func encodeLoad(p hardware.Process) int64 {
	load := p.MemoryMiB
	if p.MPS == hardware.MPSClient {
		load |= 1 << memoryBits
	}
	for _, percent := range []int{p.Utilization, p.MemoryUtilization, p.TensorUtilization} {
		load = load<<percentBits | percent
	}
	return int64(load)
}

func decodeMark(mark int64) hardware.Process {
	take := func(bits int) int {
		value := mark & (1<<bits - 1)
		mark >>= bits
		return int(value)
	}
	p := hardware.Process{Announced: true, Compute: hardware.NoInstance}
	p.TensorUtilization, p.MemoryUtilization, p.Utilization = take(percentBits), take(percentBits), take(percentBits)
	p.MemoryMiB = take(memoryBits)
	if take(1) == 1 {
		p.MPS = hardware.MPSClient
	}
	take(seatBits)
	p.Instance = take(instanceBits) + hardware.NoInstance
	return p
}

// announced lists the other processes that have a seat on a GPU.
func (d *Driver) announced(g *hardware.GPU) ([]hardware.Process, error) {
	first := firstMark | int64(g.Index)<<gpuShift
	marks, err := d.Marks(first, first|(1<<gpuShift-1))
	if err != nil {
		return nil, err
	}
	// A seat has two marks while its load changes.
	marks = slices.CompactFunc(marks, func(a, b int64) bool { return a>>loadBits == b>>loadBits })
	pids, err := d.pids.owners(g.Index, marks)
	var processes []hardware.Process
	for _, mark := range marks {
		p := decodeMark(mark)
		p.PID = pids[mark]
		if gi := g.Instance(p.Instance); gi != nil && len(gi.Compute) > 0 {
			p.Compute = gi.Compute[0].ID
		} else if g.MIG || p.Instance != hardware.NoInstance {
			continue // A reset took the device away.
		}
		processes = append(processes, p)
	}
	return processes, err
}

// Seat is this process's place on a device. It lasts until the driver is closed
// or the process dies.
type Seat struct {
	Device
	driver *Driver
	// mark is 0 until the first Announce.
	mark int64
}

// Seat returns a place on a device, which the first Announce takes.
func (d *Driver) Seat(device Device) *Seat { return &Seat{Device: device, driver: d} }

// Check returns the reason why the device would refuse a load, if any.
func (s *Seat) Check(load hardware.Process) error {
	g, err := s.driver.CopyGPU(s.GPU)
	if err != nil {
		return err
	}
	if err := s.driver.checkLimits(g, load.MemoryMiB); err != nil {
		return err
	}
	load.PID, load.Instance = os.Getpid(), s.Instance
	return g.Attach(load)
}

// Announce sets the load, which must have passed Check.
func (s *Seat) Announce(load hardware.Process) error {
	if s.mark == 0 {
		return s.take(encodeLoad(load))
	}
	old := s.mark
	if s.mark = old>>loadBits<<loadBits | encodeLoad(load); s.mark == old {
		return nil
	}
	if err := s.driver.Mark(s.mark); err != nil {
		return err
	}
	return s.driver.Unmark(old)
}

// take marks a seat before it looks for a rival, so two never keep the same one.
func (s *Seat) take(load int64) error {
	device := firstMark | int64(s.GPU)<<gpuShift | int64(s.Instance-hardware.NoInstance)<<(seatBits+loadBits)
	for {
		seat := device | rand.Int64N(1<<seatBits)<<loadBits
		s.mark = seat | load
		if err := s.driver.Mark(s.mark); err != nil {
			return err
		}
		if rivals, err := s.driver.Marks(seat, seat|(1<<loadBits-1)); err != nil || len(rivals) == 0 {
			return err
		}
		if err := s.driver.Unmark(s.mark); err != nil {
			return err
		}
	}
}
