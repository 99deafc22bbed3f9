package nvidia

import (
	"errors"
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

func TestTheNodesClique(t *testing.T) {
	// The example in GPU Feature Discovery's documentation.
	const label = "7b968a6d-c8aa-45e1-9e07-e1e51be99c31.1"
	cluster := [16]byte{0x7b, 0x96, 0x8a, 0x6d, 0xc8, 0xaa, 0x45, 0xe1, 0x9e, 0x07, 0xe1, 0xe5, 0x1b, 0xe9, 0x9c, 0x31}
	for name, hidden := range map[string]string{"by the first call": "nvmlDeviceGetGpuFabricInfoV", "by the versioned call": "nvmlDeviceGetGpuFabricInfo"} {
		t.Run(name, func(t *testing.T) {
			m := simtest.NewOn(t, "580", "B200:5,L4:1")
			m.Must(m.HideSymbol(hidden))
			driver, wiring := open(t, m), NewWiring(nil)
			type reading struct {
				clique         gpu.Clique
				known, problem bool
			}
			expect := func(step string, err error, want reading) {
				t.Helper()
				must(t, err)
				driver.NVLinkGroups(wiring)
				domain := wiring.Domain()
				got := reading{problem: domain.Problem() != nil}
				if got.clique, got.known = domain.Clique(); got != want {
					t.Errorf("%s: got %+v, want %+v", step, got, want)
				}
			}
			register := func(clique hardware.Clique, manager hardware.FabricManager, gpus ...int) error {
				err := errors.Join(m.SetClique(clique), m.SetFabricManager(manager))
				for _, index := range gpus {
					err = errors.Join(err, m.ResetGPU(index))
				}
				return err
			}
			first, none, labelled := hardware.Clique{Cluster: cluster, ID: 1}, reading{known: true}, reading{clique: label, known: true}
			split := reading{known: true, problem: true}
			expect("a zero cluster", register(hardware.Clique{ID: 1}, hardware.ManagerRunning, 0, 1), none)
			expect("refused", register(first, hardware.ManagerFailing, 0), none)
			expect("waiting", register(first, hardware.ManagerStopped, 1, 2), none)
			expect("registered late", m.SetFabricManager(hardware.ManagerRunning), labelled)
			expect("another ID", register(hardware.Clique{Cluster: cluster, ID: 2}, hardware.ManagerRunning, 3), split)
			expect("another cluster", register(hardware.Clique{Cluster: [16]byte{1}, ID: 1}, hardware.ManagerRunning, 3), split)
			expect("mended", register(first, hardware.ManagerRunning, 3), labelled)
			expect("one GPU lost", m.LoseGPU(1), labelled)
			expect("all its GPUs lost", errors.Join(m.LoseGPU(2), m.LoseGPU(3)), reading{})
		})
	}
}
