package prepare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/dynamic-resource-allocation/kubeletplugin"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/carve"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// build carves a reserved claim's devices, starts its MPS daemons and writes its CDI spec.
func (p *Preparer) build(ctx context.Context, r request) ([]kubeletplugin.Device, error) {
	bound := binding{bootID: p.Inventory.BootID()}
	outcomes, err := p.carveAndPersist(ctx, r)
	if err != nil {
		return nil, err
	}
	backup := record.Backup{Claim: r.claim, GPUs: map[string]record.Changes{}}
	var common cdispec.ContainerEdits
	perHold := make([]cdispec.ContainerEdits, len(r.claim.Holds))
	for i, hold := range r.claim.Holds {
		managed, outcome := r.gpus[hold.GPU], outcomes[hold.GPU]
		backup.GPUs[hold.GPU] = outcome.Own
		bound.add(managed.GPU(), outcome.Layout, hold)
		if hold.Admin {
			err = outcome.Failure(carve.Observe)
		} else {
			err = outcome.Serves(hold.Use())
		}
		if err == nil {
			perHold[i], err = checkedEdits(ctx, managed, bound.bootID, outcome.Layout, hold)
		}
		if err == nil && i == 0 {
			common, err = managed.CommonEdits(ctx)
		}
		if err != nil {
			return nil, fmt.Errorf("device %s: %w", hold.Device, err)
		}
	}
	if err := p.startDaemons(ctx, r, outcomes, common, perHold); err != nil {
		return nil, err
	}
	// The kubelet may have given up, and be about to unprepare the claim.
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	backup.Binding = bound.String()
	ids, err := p.Specs.Write(backup, common, perHold)
	if err != nil {
		return nil, err
	}
	devices := make([]kubeletplugin.Device, len(r.results))
	for i, result := range r.results {
		devices[i] = kubeletplugin.Device{
			Requests:     []string{result.Request},
			PoolName:     result.Pool,
			DeviceName:   result.Device,
			ShareID:      result.ShareID,
			CDIDeviceIDs: []string{ids[i]},
		}
	}
	return devices, nil
}

// checkedEdits returns a hold's edits with the hook that checks them at each start.
func checkedEdits(ctx context.Context, managed *inventory.ManagedGPU, bootID string, layout gpu.Layout, hold record.Hold) (cdispec.ContainerEdits, error) {
	edits, err := managed.DeviceEdits(ctx, layout, hold.Use().Device)
	if err != nil {
		return edits, err
	}
	hook, err := managed.StartHook(bootID, layout, hold)
	edits.Hooks = append(slices.Clip(edits.Hooks), hook)
	return edits, err
}

// carveAndPersist writes the claim's record while its GPUs are being carved. Each
// GPU's own record comes before any change to it, so a crash leaves at worst
// an idle partition, which the next start destroys.
func (p *Preparer) carveAndPersist(ctx context.Context, r request) (map[string]carve.Outcome, error) {
	var (
		group    errgroup.Group
		mu       sync.Mutex
		outcomes = map[string]carve.Outcome{}
	)
	for uuid, managed := range r.gpus {
		group.Go(func() error {
			outcome, err := managed.Sync(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", managed.GPU().Name(), err)
			}
			mu.Lock()
			defer mu.Unlock()
			outcomes[uuid] = outcome
			return nil
		})
	}
	err := p.Reservations.Persist(r.claim)
	return outcomes, errors.Join(err, group.Wait())
}
