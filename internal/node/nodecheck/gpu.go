package nodecheck

import (
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/usage"
)

// finding is all about one GPU.
type finding struct {
	board   Board
	results []Result
}

func (s session) checkGPU(index int) (finding, error) {
	handle, err := s.driver.Describe(index)
	if err != nil {
		return finding{}, err
	}
	layout, err := handle.Layout()
	if err != nil {
		return finding{}, err
	}
	g := handle.GPU
	return finding{boardOf(g, layout), []Result{
		Passed.of("gpus", "%s with %d MiB", g.ProductName, g.MemoryBytes/gpu.MiB),
		checkHealth(handle),
		checkFabric(handle, layout),
		checkProfiles(handle, layout),
		checkNodes(s.driver.Root(), layout),
		s.checkSpecs(g, layout),
		checkTimeSlice(handle, layout),
		checkSample(handle, layout),
	}}, nil
}

func boardOf(g *gpu.GPU, layout gpu.Layout) Board {
	board := Board{
		Index: g.Index, Product: g.ProductName, Architecture: g.Architecture, ComputeCapability: g.ComputeCapability,
		MemoryMiB: g.MemoryBytes / gpu.MiB, MIGEnabled: layout.MIGEnabled,
	}
	for _, p := range g.Profiles {
		board.Profiles = append(board.Profiles, Profile{
			ID: p.ID, Name: p.Name, MaxInstances: p.MaxInstances, MemoryMiB: p.MemoryBytes / gpu.MiB, Multiprocessors: p.Multiprocessors, Size: p.Size, Starts: p.Starts,
		})
	}
	return board
}

func checkHealth(handle *nvidia.Handle) Result {
	sensor := handle.Sensor()
	defer sensor.Close()
	_, listenErr := sensor.Wait(0)
	switch recovery, err := sensor.Recovery(); {
	case err != nil:
		return Failed.of("health", "cannot ask whether it needs a reset: %v; see nvidia-smi -q", err)
	case recovery == gpu.RecoveryReset || recovery == gpu.RecoveryDrainAndReset:
		return Failed.of("health", "the driver asks for a reset; end its processes, have a running Kerf let go of the driver, and run nvidia-smi -r on it")
	case recovery == gpu.RecoveryDrainP2P:
		return Failed.of("health", "the driver asks for the end of peer-to-peer traffic; end the processes that use it")
	case recovery != gpu.RecoveryNone && recovery != gpu.RecoveryUnknown:
		return Failed.of("health", "the driver asks for a %s; %[1]s the node", recovery)
	case listenErr != nil:
		return Warned.of("health", "Kerf would hear of no XID (%v); watch the kernel's log by other means", listenErr)
	case recovery == gpu.RecoveryUnknown:
		return Passed.of("health", "Kerf can listen for XIDs; this driver does not say whether a reset is needed")
	default:
		return Passed.of("health", "Kerf can listen for XIDs, and no reset is needed")
	}
}

func checkFabric(handle *nvidia.Handle, layout gpu.Layout) Result {
	switch fabric, err := handle.Fabric(); {
	case err != nil:
		return Failed.of("fabric", "%v; see nvidia-smi -q", err)
	case fabric == gpu.FabricNone && handle.GPU.Architecture == "Ampere" && strings.Contains(handle.GPU.ProductName, "SXM"):
		return Unchecked.of("fabric", "NVML does not tell its state before Hopper; if the node has NVSwitches, see that nvidia-fabricmanager runs")
	case fabric == gpu.FabricNone:
		return Passed.of("fabric", "NVML reports no NVSwitch fabric")
	case fabric == gpu.FabricWaiting && len(layout.Instances) > 0:
		return Unchecked.of("fabric", "registration is suspended while there are partitions")
	case fabric.Problem() != nil:
		return Failed.of("fabric", "%v", fabric.Problem())
	default:
		return Passed.of("fabric", "registered")
	}
}

func checkTimeSlice(handle *nvidia.Handle, layout gpu.Layout) Result {
	if layout.MIGEnabled {
		return Unchecked.of("time-slice", "it cannot be read while MIG is on")
	}
	interval, err := handle.TimeSlice()
	if err != nil {
		return Warned.of("time-slice", "shares work, but a claim that sets an interval would fail: %v", err)
	}
	return Passed.of("time-slice", "the interval is %s", interval)
}

// checkSample reads twice, since some figures come from the difference.
func checkSample(handle *nvidia.Handle, layout gpu.Layout) Result {
	meter := handle.Meter()
	defer meter.Close()
	sample, err := meter.Read(layout, false)
	if err == nil {
		time.Sleep(usage.MinInterval)
		sample, err = meter.Read(layout, false)
	}
	if err != nil {
		return Warned.of("sample", "%v, so it would have no metrics; see nvidia-smi -q", err)
	}
	figures := []struct {
		name  string
		known bool
	}{
		{"memory", sample.MemoryBytes.Known},
		{"utilisation", sample.Utilization.Known || sample.Instances != nil},
		{"processes", sample.Idle.MemoryBytes.Known},
		{"power", sample.PowerWatts.Known},
		{"temperature", sample.TemperatureCelsius.Known},
	}
	var given, lacking []string
	for _, figure := range figures {
		if figure.known {
			given = append(given, figure.name)
		} else {
			lacking = append(lacking, figure.name)
		}
	}
	if len(lacking) > 0 {
		return Warned.of("sample", "NVML gives no %s, so Kerf's metrics would lack that; DCGM may have it", strings.Join(lacking, ", "))
	}
	return Passed.of("sample", "%s", strings.Join(given, ", "))
}
