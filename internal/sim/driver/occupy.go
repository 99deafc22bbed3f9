package driver

import (
	"os"
	"slices"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// Occupy makes this process hold a GPU, or one of its instances, until the
// driver is closed or the process dies.
func (d *Driver) Occupy(index, instance int) error {
	if err := d.Live(os.Getpid()); err != nil {
		return err
	}
	return d.Update(index, func(g *hardware.GPU) error {
		return g.Attach(hardware.Process{PID: os.Getpid(), Instance: instance, Mortal: true})
	})
}

// Occupies says whether this process still holds anything on a GPU.
func (d *Driver) Occupies(index int) bool {
	g, err := d.GPU(index)
	return err == nil && slices.ContainsFunc(g.Processes, func(p hardware.Process) bool { return p.Mortal && p.PID == os.Getpid() })
}

// reap drops the processes that have died, as the kernel would have at once.
func (d *Driver) reap(g *hardware.GPU) {
	g.Processes = slices.DeleteFunc(g.Processes, func(p hardware.Process) bool { return p.Mortal && !d.Lives(p.PID) })
}
