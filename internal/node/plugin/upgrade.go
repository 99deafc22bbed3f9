package plugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/node/inventory"
)

// The GPU Operator's signs that it may unload the driver.
const (
	// Its k8s-driver-manager adds pausedMark to the labels with operandPrefix
	// before it evicts GPU pods. Which of them a node has depends on the Operator's
	// version and mode, and one that is "false" stays so.
	operandPrefix = "nvidia.com/gpu.deploy."
	pausedMark    = "paused-for-driver-upgrade"
	// Its upgrade controller, where that is on, sets this state before the manager
	// starts, and leaves it once the new driver is ready.
	upgradeStateLabel = "nvidia.com/gpu-driver-upgrade-state"
	restartingDriver  = "pod-restart-required"
)

var errUpgrading = errors.New("the driver is left free for an upgrade")

// upgradeIn returns an errUpgrading if a node's labels announce one, or nil.
func upgradeIn(labels map[string]string) error {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		value := labels[key]
		if strings.HasPrefix(key, operandPrefix) && strings.Contains(value, pausedMark) || key == upgradeStateLabel && value == restartingDriver {
			return fmt.Errorf("%w while the node has the label %s=%s", errUpgrading, key, value)
		}
	}
	return nil
}

// useDriver runs the inventory, except during an upgrade. It lets go at the
// first sign of one, whatever pods still run: they end without NVML, and the
// module is unloaded the moment that the last has.
func (n *node) useDriver(ctx context.Context) error {
	w := n.watchNode(ctx)
	for upgrade := w.upgrade(); upgrade != nil; upgrade = w.upgrade() {
		n.inventory.StandBy(upgrade)
		select {
		case <-ctx.Done():
			return nil
		case <-w.changes:
		}
	}
	ended := make(chan error, 1)
	go func() { ended <- n.inventory.Run(ctx) }()
	for {
		select {
		case err := <-ended:
			return err
		case <-w.changes:
			// Calls into NVML are not waited for: the records survive any interruption.
			if upgrade := w.upgrade(); upgrade != nil {
				return fmt.Errorf("%w: %w", inventory.ErrMustUnload, upgrade)
			}
		}
	}
}
