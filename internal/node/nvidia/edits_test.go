package nvidia

import (
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/sim/rootfs"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func editorOn(t *testing.T, machine *simtest.Machine) (*Editor, *Handle, gpu.Layout) {
	t.Helper()
	root, err := FindRoot(machine.Root, "/")
	must(t, err)
	driver, err := Open(root)
	must(t, err)
	t.Cleanup(func() { must(t, driver.Close()) })
	editor, err := NewEditor(driver, "/hook", klog.Logger{})
	must(t, err)
	handle, err := driver.Describe(0)
	must(t, err)
	layout, err := handle.Layout()
	must(t, err)
	return editor, handle, layout
}

func TestAFreshNodeGetsItsDeviceNodes(t *testing.T) {
	machine := simtest.New(t, "L4:1")
	machine.Must(machine.RemoveDeviceNodes())
	editor, handle, layout := editorOn(t, machine)
	must(t, editor.Ready(t.Context(), layout.Minor))
	_, err := editor.Device(handle.GPU, layout, gpu.Device{Form: gpu.Whole})
	must(t, err)

	machine.Must(errors.Join(machine.RemoveDeviceNodes(), os.Remove(filepath.Join(machine.Root, rootfs.Modprobe))))
	if err := editor.Ready(t.Context(), layout.Minor); err == nil || !strings.Contains(err.Error(), "/dev/nvidia0 is missing") {
		t.Errorf("without nvidia-modprobe: %v", err)
	}
}

func TestALostGPUKeepsNoOtherFromBeingFound(t *testing.T) {
	machine := simtest.New(t, "L4:2")
	editor, handle, layout := editorOn(t, machine)
	machine.Must(machine.LoseGPU(1))
	_, err := editor.Device(handle.GPU, layout, gpu.Device{Form: gpu.Whole})
	must(t, err)
	meter := handle.Meter()
	meter.handle = nil
	_, err = meter.Read(layout, false)
	must(t, err)
}

func TestOnlyAGraphicsPartitionGetsTheDRMNodes(t *testing.T) {
	machine := simtest.New(t, "RTX-PRO-6000-Blackwell:1+mig")
	for start, profile := range map[int]string{0: "1g.24gb+gfx", 3: "1g.24gb"} {
		_, err := machine.CreateInstance(0, profile, start)
		must(t, err)
	}
	editor, handle, layout := editorOn(t, machine)

	// The toolkit reads the real /sys. This thread gets its own, and ends with the test.
	runtime.LockOSThread()
	must(t, unix.Unshare(unix.CLONE_NEWNS))
	must(t, unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""))
	must(t, unix.Mount(filepath.Join(machine.Root, "sys"), "/sys", "", unix.MS_BIND, ""))

	got := map[string][]string{}
	for _, instance := range layout.Instances {
		edits, err := editor.Device(handle.GPU, layout, gpu.Device{Form: gpu.MIG, Partition: instance.Partition})
		must(t, err)
		var given []string
		for _, node := range edits.DeviceNodes {
			given = append(given, node.Path)
		}
		for _, hook := range edits.Hooks {
			given = append(given, hook.Args...)
		}
		got[instance.Profile] = slices.DeleteFunc(given, func(s string) bool { return !strings.Contains(s, "/dri/") })
	}
	want := map[string][]string{"1g.24gb": {}, "1g.24gb+gfx": {
		"/dev/dri/card0", "/dev/dri/renderD128",
		"../card0::/dev/dri/by-path/pci-0000:1a:00.0-card", "../renderD128::/dev/dri/by-path/pci-0000:1a:00.0-render",
	}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
