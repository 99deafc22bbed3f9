package inventory

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
)

const (
	// scanPatience is how long the other GPUs wait for a slow one to be described.
	scanPatience = 5 * time.Second
	// linkHeadStart is how long the GPUs wait for their links to be read.
	linkHeadStart = time.Second
	healthPoll    = 2 * time.Second
)

// scanner is one NVML session.
type scanner struct {
	*Inventory
	driver       *nvidia.Driver
	editor       *nvidia.Editor
	bootID       string
	installation nvidia.Installation
	// probing holds the indexes being probed, so that calls to a hung GPU do not pile up.
	probing sync.Map
	linker  linker
}

func (s *scanner) scan(ctx context.Context) error {
	count, err := nvidia.Await(ctx, carve.ErrHung, s.driver.Count)
	if errors.Is(err, nvidia.ErrDriverChanged) || s.driver.Root().Installation().Outdates(s.installation, count) {
		return fmt.Errorf("%w; restarting to load it", nvidia.ErrDriverChanged)
	}
	patience := min(scanPatience, s.config.Deadline)
	// This comes first, because a GPU's worker may switch MIG on, which hides its links.
	var links, probes sync.WaitGroup
	s.link(ctx, &links)
	await(ctx, min(linkHeadStart, patience), &links)
	for index := range count {
		if _, busy := s.probing.LoadOrStore(index, true); busy {
			continue
		}
		probes.Add(1)
		s.calls.Go(func() {
			defer probes.Done()
			defer s.probing.Delete(index)
			s.probe(ctx, index)
		})
	}
	await(ctx, patience, &probes)
	await(ctx, patience, &links)
	s.update(func() { s.problem, s.scanned = err, true })
	return nil
}

// probe starts a worker for the GPU at an index, unless it has one, and checks
// that its files are there.
func (s *scanner) probe(ctx context.Context, index int) {
	slow := time.AfterFunc(s.config.Deadline, func() { s.update(func() { s.probes[index] = carve.ErrHung }) })
	uuid, err := s.driver.UUID(index)
	managed, known := s.ByUUID(uuid)
	if err == nil && !known {
		var hardware *nvidia.Handle
		if hardware, err = s.driver.Describe(index); err == nil {
			managed = s.adopt(ctx, hardware)
			_, err = managed.Sync(ctx)
		}
	}
	var unusable error
	if err == nil && managed.Status().Seen {
		unusable = s.editor.Ready(ctx, managed.Status().Layout.Minor)
	}
	slow.Stop()
	s.update(func() {
		if s.probes[index] = err; managed != nil {
			managed.unusable = unusable
		}
	})
}

func (s *scanner) adopt(ctx context.Context, hardware *nvidia.Handle) *ManagedGPU {
	recallProfiles(hardware, s.config.Journal)
	g := hardware.GPU
	log := carve.Log{Logger: klog.FromContext(ctx), Claims: s.config.Claims}
	carver := carve.NewCarver(g, hardware, s.config.Journal, s.config.Journal.AtStart(g.UUID, s.bootID), clock.RealClock{}, log)
	managed := &ManagedGPU{editor: s.editor, config: &s.config, Worker: carve.NewWorker(carver, carve.WorkerConfig{
		Want:     s.config.Want,
		Changed:  s.config.Changed,
		Interval: s.config.Interval,
		Deadline: s.config.Deadline,
	})}
	managed.health = s.config.Health.Watch(g.UUID, s.bootID+"/"+g.DriverVersion)
	sensor, meter := hardware.Sensor(), hardware.Meter()
	klog.FromContext(ctx).Info("Found a GPU", "name", g.Name(), "uuid", g.UUID, "product", g.ProductName)
	ctx, managed.stop = context.WithCancel(ctx)
	s.update(func() {
		for uuid, replaced := range s.gpus {
			if replaced.GPU().PCIBusID == g.PCIBusID {
				replaced.stop()
				delete(s.gpus, uuid)
			}
		}
		s.gpus[g.UUID] = managed
	})
	s.calls.Go(func() { managed.Run(ctx) })
	s.calls.Go(func() { hardware.FollowUUIDs(ctx, managed.Kick) })
	layout := func() gpu.Layout { return managed.Status().Layout }
	if s.config.Sample != nil {
		s.calls.Go(func() { s.config.Sample(ctx, managed.GPU, meter, layout) })
	}
	s.calls.Go(func() {
		managed.health.Run(ctx, sensor, min(healthPoll, s.config.Interval), layout, func() {
			// A fault may have taken the GPU off the bus, and a reset its partitions.
			managed.Kick()
			s.config.Changed()
		})
	})
	return managed
}

// await says whether a group finished in time.
func await(ctx context.Context, timeout time.Duration, group *sync.WaitGroup) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	finished, _ := nvidia.Await(ctx, carve.ErrHung, func() (bool, error) {
		group.Wait()
		return true, nil
	})
	return finished
}

func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}
