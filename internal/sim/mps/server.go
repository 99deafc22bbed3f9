package mps

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

const holdCheck = 20 * time.Millisecond

// device is a GPU, or one of its instances.
type device struct {
	DeviceLimit
	gpu, instance int
}

// Server runs nvidia-cuda-mps-server. It holds the devices of
// CUDA_VISIBLE_DEVICES, reports their sizes, and ends if a reset takes one away.
func Server(report io.Writer) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM)
	defer stop()
	d, err := openDriver()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.Close()) }()
	if !findsLibcuda() {
		return errors.New("libcuda.so.1 is not in LD_LIBRARY_PATH")
	}
	usable, err := usableDevices(d)
	if err != nil {
		return err
	}
	var held []device
	limits := Limits{ThreadPercentage: 100}
	for uuid := range strings.SplitSeq(os.Getenv("CUDA_VISIBLE_DEVICES"), ",") {
		dev, ok := usable[uuid]
		if !ok {
			return fmt.Errorf("CUDA_VISIBLE_DEVICES: %q is not the UUID of a usable device with nodes in /dev", uuid)
		}
		if err := d.Occupy(dev.gpu, dev.instance); err != nil {
			return fmt.Errorf("%s: %w", uuid, err)
		}
		held, limits.Devices = append(held, dev), append(limits.Devices, dev.DeviceLimit)
	}
	if err := json.NewEncoder(report).Encode(limits); err != nil {
		return err
	}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(holdCheck):
		}
		if i := slices.IndexFunc(held, func(dev device) bool { return !d.Occupies(dev.gpu) }); i >= 0 {
			return fmt.Errorf("%s was reset", held[i].UUID)
		}
	}
}

func findsLibcuda() bool {
	return slices.ContainsFunc(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, "libcuda.so.1"))
		return err == nil
	})
}

// usableDevices returns, by UUID, the devices on which this process could run CUDA.
func usableDevices(d *driver.Driver) (map[string]device, error) {
	d = d.Confined("/")
	gpus, err := d.VisibleGPUs()
	devices := map[string]device{}
	for _, g := range gpus {
		if g.Reachable() != nil {
			continue
		}
		if !g.MIG {
			devices[g.UUID] = device{DeviceLimit{g.UUID, g.Board().MemoryMiB}, g.Index, hardware.NoInstance}
		}
		for _, m := range d.VisibleMIGDevices(g) {
			devices[m.Compute.UUID] = device{DeviceLimit{m.Compute.UUID, g.Profile(m.Instance).MemoryMiB}, g.Index, m.Instance.ID}
		}
	}
	return devices, err
}
