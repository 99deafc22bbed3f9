package nvidia

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestFabric(t *testing.T) {
	for name, tc := range map[string]struct {
		driver, boards, hidden string
		manager                hardware.FabricManager
		want                   gpu.Fabric
	}{
		"registered":                  {"615", "H100-80GB:8", "", hardware.ManagerRunning, gpu.FabricRegistered},
		"without Fabric Manager":      {"535", "H100-80GB:8", "", hardware.ManagerStopped, gpu.FabricWaiting},
		"refused":                     {"550", "H100-80GB:8", "", hardware.ManagerFailing, gpu.FabricFailed},
		"without the deprecated call": {"615", "B200:8", "nvmlDeviceGetGpuFabricInfo", hardware.ManagerStopped, gpu.FabricWaiting},
		"without a switch":            {"535", "H100-80GB:4", "", hardware.ManagerStopped, gpu.FabricNone},
		"before Hopper":               {"580", "A100-80GB:8", "", hardware.ManagerStopped, gpu.FabricNone},
	} {
		t.Run(name, func(t *testing.T) {
			machine := simtest.NewOn(t, tc.driver, tc.boards)
			machine.Must(machine.SetFabricManager(tc.manager))
			machine.Must(machine.ResetGPU(0))
			if tc.hidden != "" {
				machine.Must(machine.HideSymbol(tc.hidden))
			}
			handle, err := open(t, machine).Describe(0)
			must(t, err)
			if got, err := handle.Fabric(); got != tc.want || err != nil {
				t.Errorf("got %q, %v; want %q", got, err, tc.want)
			}
		})
	}
}

func TestAGPUThatTheFabricRefusesIsAGroupOfItsOwn(t *testing.T) {
	machine := simtest.New(t, "H100-80GB:8")
	machine.Must(machine.SetFabricManager(hardware.ManagerStopped))
	machine.Must(machine.ResetGPU(3))
	driver, wiring := open(t, machine), NewWiring(nil)
	first, refused := machine.GPU(0).UUID, machine.GPU(3).UUID
	if got := driver.NVLinkGroups(wiring)[refused]; got != first {
		t.Errorf("while it waits, its group is %s", got)
	}
	machine.Must(machine.SetFabricManager(hardware.ManagerFailing))
	if got := driver.NVLinkGroups(wiring)[refused]; got != refused {
		t.Errorf("once refused, its group is %s", got)
	}
}
