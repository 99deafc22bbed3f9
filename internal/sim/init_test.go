package sim_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/dynamic-resource-allocation/deviceattribute"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/boards"
	"github.com/kerf-gpu/kerf/internal/sim/driver"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func initRoot(t *testing.T, root, gpus, seed string) *sim.Machine {
	t.Helper()
	m := must(sim.Init(sim.Config{Root: root, Boards: must(boards.Parse(gpus)), Seed: seed, Products: simtest.Products(t)}))
	t.Cleanup(func() { is(t, m.Close(), nil) })
	return m
}

func TestInitAgainKeepsStateAndFiles(t *testing.T) {
	root := t.TempDir()
	m := initRoot(t, root, "A30:2+mig", "a")
	must(m.CreateInstance(0, "1g.6gb", 0))
	is(t, errors.Join(m.SwapDriver("570.1"), m.HideSymbol("DeviceGetName")), nil)
	must(m.CreateInstance(1, "1g.6gb", 0))
	before := must(m.Snapshot())
	files := map[string]os.FileInfo{}
	for _, path := range []string{"usr/lib64/libnvidia-ml.so.1", "usr/bin/nvidia-smi", "dev/nvidia0", "lib/firmware/nvidia/570.1/gsp_kerf_sim.bin"} {
		files[path] = must(os.Stat(filepath.Join(root, path)))
	}

	is(t, must(initRoot(t, root, "a30:2+MIG", "a").Snapshot()), before)
	for path, info := range files {
		if !os.SameFile(info, must(os.Stat(filepath.Join(root, path)))) {
			t.Errorf("%s was replaced, which would leave its mounts behind", path)
		}
	}

	reseeded := must(initRoot(t, root, "A30:2+mig", "b").Snapshot())
	is(t, reseeded.GPUs[0].UUID == before.GPUs[0].UUID, false)

	initRoot(t, root, "L4", "b")
	is(t, len(must(filepath.Glob(root+"/dev/nvidia[0-9]*"))), 1)
	is(t, len(must(filepath.Glob(root+"/sys/bus/pci/devices/*"))), 1)
	is(t, len(must(filepath.Glob(root+"/proc/driver/nvidia/capabilities/gpu*/mig/*"))), 0)
}

func TestInitRefusesAnotherDirectory(t *testing.T) {
	root := t.TempDir()
	is(t, os.Mkdir(filepath.Join(root, "usr"), 0o755), nil)
	_, err := sim.Init(sim.Config{Root: root, Boards: must(boards.Parse("L4")), Products: simtest.Products(t)})
	if err == nil || !strings.Contains(err.Error(), "is not a simulator's root") {
		t.Errorf("Init = %v, want a refusal", err)
	}
	is(t, len(must(os.ReadDir(root))), 1)
}

func TestKubernetesCanReadTheSysTree(t *testing.T) {
	m := simtest.New(t, "H100-80GB:4")
	sys := filepath.Join(m.Root, "sys")
	var got []string
	for _, g := range m.State().GPUs {
		root := must(deviceattribute.GetPCIeRootAttributeByPCIBusID(g.PCIBusID, deviceattribute.WithFSFromRoot(sys)))
		node := must(deviceattribute.GetNUMANodeAttributeByPCIBusID(g.PCIBusID, deviceattribute.ScalarAttribute, deviceattribute.WithFSFromRoot(sys)))
		got = append(got, fmt.Sprintf("%s %d", *root.Value.StringValue, *node.Value.IntValue))
	}
	is(t, got, []string{"pci0000:18 0", "pci0000:18 0", "pci0000:20 1", "pci0000:20 1"})
}

func TestTheLargestMachine(t *testing.T) {
	r := newRig(t, fmt.Sprintf("B200:%d+mig", boards.MaxGPUs))
	minors := map[int]bool{}
	for i := range boards.MaxGPUs {
		r.Must(cycle(r.device(i), 0))
		minors[get(r.device(i).GetMinorNumber())] = true
	}
	is(t, len(minors), boards.MaxGPUs)
}

// A process may load the library just before a swap, and initialise it just after.
func TestALibraryFindsItsRootAfterASwapHasTakenItsName(t *testing.T) {
	m := simtest.New(t, "L4")
	loaded := must(filepath.EvalSymlinks(filepath.Join(m.Root, "usr/lib64/libnvidia-ml.so.1")))
	m.Must(m.SwapDriver("570.1"))
	_, err := os.Stat(loaded)
	is(t, errors.Is(err, os.ErrNotExist), true)
	found, err := driver.Find(loaded)
	m.Must(err)
	is(t, must(found.Machine.Load()).DriverVersion, "570.1")
	m.Must(found.Close())
}

func TestOnlyARebootChangesTheBootID(t *testing.T) {
	m := simtest.New(t, "L4")
	bootID := func() string {
		return string(must(os.ReadFile(filepath.Join(m.Root, "proc/sys/kernel/random/boot_id"))))
	}
	first := bootID()
	m.Must(errors.Join(m.ResetGPU(0), m.SwapDriver("570.1")))
	is(t, bootID(), first)
	m.Must(m.Reboot())
	is(t, bootID() == first, false)
}
