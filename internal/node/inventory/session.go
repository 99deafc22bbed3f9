package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
)

const (
	driverPoll   = 2 * time.Second
	closeTimeout = 5 * time.Second
)

// ErrMustUnload says that the process must be replaced by one without NVML.
var ErrMustUnload = errors.New("NVML must be unloaded")

// StandBy reports why no driver is in use yet.
func (i *Inventory) StandBy(reason error) {
	i.update(func() { i.problem, i.scanned = reason, true })
}

// Run waits for a driver, then scans for GPUs until ctx ends. It returns
// nvidia.ErrDriverChanged if the process must start again: NVML cannot be
// unloaded under calls that are stuck, and a container's /dev is as old as it.
// It returns ErrMustUnload if a library that did not work is in another's way.
func (i *Inventory) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := i.awaitDriver(ctx)
	if s == nil {
		return err
	}
	for ctx.Err() == nil && err == nil {
		if err = s.scan(ctx); err == nil {
			sleep(ctx, i.config.Interval)
		}
	}
	cancel()
	return cmp.Or(err, s.close())
}

func (i *Inventory) awaitDriver(ctx context.Context) (*scanner, error) {
	var tried nvidia.Installation
	for ctx.Err() == nil {
		s, err := nvidia.Await(ctx, carve.ErrHung, func() (*scanner, error) {
			root, err := nvidia.FindRoot(i.config.HostRoot, i.config.DriverRoot)
			if err != nil {
				return nil, err
			}
			// go-nvml loads a library's symbols globally and keeps them when it fails
			// to initialise, so calls meant for a second library would reach the first.
			installation := root.Installation()
			if installation.ReplacesLibrary(tried) {
				return nil, fmt.Errorf("%w: the library that did not work hides %s", ErrMustUnload, root.Library)
			}
			tried = installation
			return i.open(klog.FromContext(ctx), root, installation)
		})
		if err == nil || errors.Is(err, ErrMustUnload) {
			return s, err
		}
		i.StandBy(err)
		sleep(ctx, min(driverPoll, i.config.Interval))
	}
	return nil, nil
}

func (i *Inventory) open(logger klog.Logger, root nvidia.Root, installation nvidia.Installation) (*scanner, error) {
	driver, err := nvidia.Open(root)
	if err != nil {
		return nil, err
	}
	s := &scanner{Inventory: i, driver: driver, bootID: root.BootID(), installation: installation}
	// A session that began before any GPU was there may never list one.
	count, err := driver.Count()
	if err == nil && count == 0 {
		err = errNoGPUs
	}
	if err == nil {
		s.editor, err = nvidia.NewEditor(driver, i.config.HookPath, logger)
	}
	if err == nil {
		err = i.config.Journal.DropStale(s.bootID)
	}
	if err != nil {
		return nil, errors.Join(err, driver.Close())
	}
	onBus := root.PCIGPUs()
	i.update(func() { i.onBus, i.root = onBus, root.OnNode() })
	logger.Info("Found the NVIDIA driver", "library", root.Library, "gpus", count)
	return s, nil
}

var errNoGPUs = errors.New("NVML lists no GPU; check nvidia-smi on the node")

// close leaves the session open if a call is stuck in it.
func (s *scanner) close() error {
	if !await(context.Background(), closeTimeout, &s.calls) {
		return nil
	}
	if err := s.driver.Close(); err != nil {
		return fmt.Errorf("close NVML: %w", err)
	}
	return nil
}
