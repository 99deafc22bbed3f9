package driver

import (
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/sim/catalog"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// duration is how long a call takes on an idle GPU and on a busy one.
type duration struct{ idle, busy time.Duration }

func always(d time.Duration) duration { return duration{d, d} }

// realistic spreads single public reports over the calls involved: 50 ms to
// discover a GPU's profiles, 145 ms to create a MIG device, 100 ms to destroy
// one (1 s under load), and 10 s under load to find a UUID or walk the devices.
var realistic = map[string]duration{
	"Init":                                          always(10 * time.Millisecond),
	"InitWithFlags":                                 always(10 * time.Millisecond),
	"DeviceGetGpuInstanceProfileInfo":               always(50 * time.Millisecond / catalog.ProfileEnums),
	"DeviceGetGpuInstanceProfileInfoV":              always(50 * time.Millisecond / catalog.ProfileEnums),
	"DeviceCreateGpuInstance":                       always(120 * time.Millisecond),
	"DeviceCreateGpuInstanceWithPlacement":          always(120 * time.Millisecond),
	"GpuInstanceCreateComputeInstance":              always(25 * time.Millisecond),
	"GpuInstanceCreateComputeInstanceWithPlacement": always(25 * time.Millisecond),
	"ComputeInstanceDestroy":                        {20 * time.Millisecond, 200 * time.Millisecond},
	"GpuInstanceDestroy":                            {80 * time.Millisecond, 800 * time.Millisecond},
	"DeviceGetHandleByUUID":                         {0, 10 * time.Second},
	"DeviceGetMigDeviceHandleByIndex":               {0, 10 * time.Second / 7},
}

// Pace sleeps for as long as the call takes on real hardware, if that is asked for.
func (d *Driver) Pace(call string, gpu int) error {
	faults, err := d.Faults.Load()
	if err != nil || !faults.RealisticTiming {
		return err
	}
	gpus, err := d.GPUs()
	if err != nil {
		return err
	}
	takes := realistic[call].idle
	if slices.ContainsFunc(gpus, func(g *hardware.GPU) bool {
		return (gpu == NoGPU || gpu == g.Index) && len(g.Running(hardware.NoInstance)) > 0
	}) {
		takes = realistic[call].busy
	}
	time.Sleep(takes)
	return nil
}
