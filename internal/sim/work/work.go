// Package work stands in for a CUDA program: a real process that keeps the
// simulated devices of its container busy.
package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/mps"
)

// deviceCheck is how often a worker looks whether its devices are still there.
const deviceCheck = time.Second

// Config describes a worker.
type Config struct {
	// Root is a driver root, or / in a container.
	Root string
	// Devices narrows the devices to some UUIDs.
	Devices []string
	Load    Load
	// Listen is the address of the HTTP endpoints, if any.
	Listen string
	// AddRoutes, if set, adds endpoints. It is told the devices' compute, in GPUs.
	AddRoutes func(mux *http.ServeMux, compute float64)
}

type worker struct {
	seats []*driver.Seat
	role  hardware.MPSRole

	mu   sync.Mutex
	load Load
}

// Run works until the context ends, or a device or the MPS daemon goes away. It
// prints each device's UUID once it has started.
func Run(ctx context.Context, config Config, out io.Writer) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	// It stays open for requests in flight. The process's end frees the devices.
	d, err := driver.Open(config.Root)
	if err != nil {
		return fmt.Errorf("%w; in a pod, give the container a claim on a simulated GPU", err)
	}
	w := &worker{}
	if err := w.sit(d, config.Devices); err != nil {
		return err
	}
	if pipes := os.Getenv("CUDA_MPS_PIPE_DIRECTORY"); pipes != "" {
		if err := w.joinMPS(pipes, fail); err != nil {
			return err
		}
	}
	if err := w.apply(config.Load); err != nil {
		return err
	}
	if config.Listen != "" {
		mux := http.NewServeMux()
		if config.AddRoutes != nil {
			compute, err := w.compute(d)
			if err != nil {
				return err
			}
			config.AddRoutes(mux, compute)
		}
		if err := w.serve(ctx, config.Listen, mux, fail); err != nil {
			return err
		}
	}
	for _, seat := range w.seats {
		fmt.Fprintln(out, "Working on", seat.UUID)
	}
	return w.watch(ctx, d)
}

func (w *worker) sit(d *driver.Driver, uuids []string) error {
	usable, err := d.UsableDevices()
	if err != nil {
		return err
	}
	if len(uuids) == 0 {
		uuids = slices.Collect(maps.Keys(usable))
	}
	for _, uuid := range slices.Compact(slices.Sorted(slices.Values(uuids))) {
		device, ok := usable[uuid]
		if !ok {
			return fmt.Errorf("%q is not the UUID of a usable device; nvidia-smi -L lists them", uuid)
		}
		w.seats = append(w.seats, d.Seat(device))
	}
	if len(w.seats) == 0 {
		return errors.New("no device can run work; with MIG on, that takes a partition")
	}
	return nil
}

// compute counts a partition by its multiprocessors, beside those of the largest.
func (w *worker) compute(d *driver.Driver) (gpus float64, err error) {
	for _, seat := range w.seats {
		g, err := d.CopyGPU(seat.GPU)
		if err != nil {
			return 0, err
		}
		part, most := 1.0, 0
		for _, profile := range g.Board().Profiles {
			most = max(most, profile.SMs)
		}
		for _, m := range g.MIGDevices() {
			if m.Compute.UUID == seat.UUID {
				part = float64(m.Compute.SMs) / float64(most)
			}
		}
		gpus += part
	}
	return gpus, nil
}

func (w *worker) joinMPS(pipes string, fail context.CancelCauseFunc) error {
	connection, limits, err := mps.Join(pipes)
	if err != nil {
		return err
	}
	w.role = hardware.MPSClient
	for _, seat := range w.seats {
		if i := slices.IndexFunc(limits.Devices, func(l mps.DeviceLimit) bool { return l.UUID == seat.UUID }); i >= 0 {
			seat.MemoryMiB = limits.Devices[i].MemoryMiB
		}
	}
	go func() {
		_, err := io.Copy(io.Discard, connection)
		fail(errors.Join(errors.New("the MPS server has gone"), err))
	}()
	return nil
}

// apply puts a load on every device, or on none if one refuses it.
func (w *worker) apply(load Load) error {
	if err := load.check(); err != nil {
		return err
	}
	process := hardware.Process{
		Utilization: load.Busy, MemoryUtilization: load.MemoryBusy, TensorUtilization: load.TensorBusy,
		MemoryMiB: load.MemoryMiB, MPS: w.role,
	}
	for _, seat := range w.seats {
		if load.MemoryMiB > seat.MemoryMiB {
			return fmt.Errorf("%s: %d MiB is above the limit of %d MiB", seat.UUID, load.MemoryMiB, seat.MemoryMiB)
		}
		if err := seat.Check(process); err != nil {
			return fmt.Errorf("%s: %w", seat.UUID, err)
		}
	}
	for _, seat := range w.seats {
		if err := seat.Announce(process); err != nil {
			return err
		}
	}
	w.load = load
	return nil
}

func (w *worker) watch(ctx context.Context, d *driver.Driver) error {
	for {
		select {
		case <-ctx.Done():
			if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		case <-time.After(deviceCheck):
		}
		usable, err := d.UsableDevices()
		if err != nil {
			return err
		}
		for _, seat := range w.seats {
			// No process outlives a reset, even if a device of the same name is back.
			if now, ok := usable[seat.UUID]; !ok || now.Starts != seat.Starts {
				return fmt.Errorf("%s has gone", seat.UUID)
			}
		}
	}
}
