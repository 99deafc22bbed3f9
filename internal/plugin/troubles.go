package plugin

import (
	"errors"
	"fmt"

	"github.com/kerf-gpu/kerf/internal/carve"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/inventory"
	"github.com/kerf-gpu/kerf/internal/publish"
)

const (
	lostTaint         = "gpu.nvidia.com/gpu-lost"
	unresponsiveTaint = "kerf.dev/unresponsive"
	refusedTaint      = "kerf.dev/refused"
)

// refusedValues are the values of refusedTaint.
var refusedValues = map[carve.Step]string{
	carve.Observe:    "read",
	carve.Record:     "record",
	carve.Destroy:    "destroy",
	carve.Create:     "create",
	carve.EnableMIG:  "enable-mig",
	carve.DisableMIG: "disable-mig",
	carve.Restore:    "restore",
}

func everyDevice(gpu.Device) bool { return true }

// troublesOf taints what the hardware keeps out of reach.
func troublesOf(seen inventory.Seen) []publish.Trouble {
	var troubles []publish.Trouble
	if seen.Hung {
		troubles = append(troubles, publish.Trouble{Key: unresponsiveTaint, Blocks: everyDevice})
	}
	for _, failure := range seen.Refused {
		if errors.Is(failure, gpu.ErrLost) {
			troubles = append(troubles, publish.Trouble{Key: lostTaint, Blocks: everyDevice})
			continue
		}
		troubles = append(troubles, publish.Trouble{
			Key:    refusedTaint,
			Value:  refusedValues[failure.Step],
			Blocks: func(d gpu.Device) bool { return failure.Blocks(d, seen.Layout) },
		})
	}
	return troubles
}

// noticesOf lists what an operator should know about the node as it stands.
func noticesOf(snapshot inventory.Snapshot, server publish.Server) []notice {
	var notices []notice
	if !server.Overlap() {
		notices = append(notices, notice{"LimitedForms", "Publishing only forms that cannot overlap (whole GPUs, or fixed partitions where MIG is on): " + server.Shortcoming})
	}
	if snapshot.Problem != nil {
		notices = append(notices, notice{"NoGPUs", snapshot.Problem.Error()})
	}
	for _, err := range snapshot.Unreadable {
		notices = append(notices, notice{"GPUUnreadable", err.Error()})
	}
	for _, seen := range snapshot.GPUs {
		if seen.Hung {
			notices = append(notices, notice{"GPUUnresponsive", fmt.Sprintf("%s: %v", seen.GPU.Name(), carve.ErrHung)})
		}
		for _, failure := range seen.Refused {
			notices = append(notices, notice{"HardwareRefused", fmt.Sprintf("%s: %v", seen.GPU.Name(), failure)})
		}
	}
	return notices
}
