package plugin

import (
	"errors"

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

// trouble is a taint with the words that explain it.
type trouble struct {
	publish.Trouble
	notice
}

func everyDevice(gpu.Device) bool { return true }

// troublesOf lists what the hardware keeps out of reach.
func troublesOf(seen inventory.Seen) []trouble {
	var troubles []trouble
	if seen.Hung {
		troubles = append(troubles, trouble{publish.Trouble{Key: unresponsiveTaint, Blocks: everyDevice}, notice{"GPUUnresponsive", carve.ErrHung.Error()}})
	}
	for _, failure := range seen.Refused {
		if errors.Is(failure, gpu.ErrLost) {
			troubles = append(troubles, trouble{publish.Trouble{Key: lostTaint, Blocks: everyDevice}, notice{"GPULost", failure.Error()}})
			continue
		}
		blocks := func(d gpu.Device) bool { return failure.Blocks(d, seen.Layout) }
		troubles = append(troubles, trouble{
			publish.Trouble{Key: refusedTaint, Value: refusedValues[failure.Step], Blocks: blocks},
			notice{"HardwareRefused", failure.Error()},
		})
	}
	return troubles
}
