package quotas

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/poolstate"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
)

// errRewriting comes with a charge that is only a guess.
var errRewriting = errors.New("the node's ResourceSlices are being rewritten; the scheduler will try again")

// tariffs remembers a fleet.Tariff for each deviceKind, since no cache holds the slices.
type tariffs struct{ known sync.Map }

// deviceKind is alike for the same device of all GPUs of a model. Where no GPUNode
// tells the model, the node and the device's whole name stand in.
type deviceKind struct {
	model, suffix string
	memory        int64
}

// charge adds what a claim holds to a usage.
func (a *Accounts) charge(ctx context.Context, claim *resourceapi.ResourceClaim, usage quota.Usage) (guessed error) {
	for _, result := range fleet.HeldOf(a.driver, claim) {
		tariff, err := a.tariffOf(ctx, result.Pool, result.Device)
		if err != nil {
			err = fmt.Errorf("read the size of device %s on %s: %w", result.Device, result.Pool, err)
			if !errors.Is(err, errRewriting) {
				return err
			}
			guessed = err
		}
		if tariff.Model == "" {
			usage.Add(fleet.Charge{GPUs: tariff.Fraction})
		} else {
			usage.Add(fleet.Charge{Model: tariff.Model, GPUs: tariff.FractionOf(&result)})
		}
	}
	return guessed
}

// tariffOf counts a device that is no longer published as a whole GPU.
func (a *Accounts) tariffOf(ctx context.Context, node, device string) (fleet.Tariff, error) {
	var gpuNode v1alpha1.GPUNode
	if err := a.client.Get(ctx, client.ObjectKey{Name: node}, &gpuNode, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return fleet.Tariff{}, err
	}
	kind := deviceKind{model: node, suffix: device}
	for _, g := range gpuNode.Status.GPUs {
		if suffix, on := strings.CutPrefix(device, g.Name); on {
			kind = deviceKind{g.ProductName(), suffix, g.Memory.Value()}
		}
	}
	if tariff, known := a.tariffs.known.Load(kind); known {
		return tariff.(fleet.Tariff), nil
	}
	var pool resourceapi.ResourceSliceList
	if err := a.server.List(ctx, &pool, client.MatchingFields{resourceapi.ResourceSliceSelectorDriver: a.driver, resourceapi.ResourceSliceSelectorNodeName: node}); err != nil {
		return fleet.Tariff{}, err
	}
	tariff, published := fleet.TariffIn(pool.Items, device)
	if !published {
		tariff = fleet.Tariff{Fraction: 1}
	}
	if !poolstate.Whole(pool.Items) {
		return tariff, errRewriting
	}
	if published {
		a.tariffs.known.Store(kind, tariff)
	}
	return tariff, nil
}
