package nvidia

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"k8s.io/klog/v2"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestFindRootTakesTheLibraryOfTheLoadedModule(t *testing.T) {
	const operator, own, elf32 = "/run/nvidia/driver/usr/lib64/libnvidia-ml.so.570.86.15", "/usr/lib/nvidia/tesla/535.54.03/libnvidia-ml.so.535.54.03", "/usr/lib/libnvidia-ml.so.535.54.03"
	const leftover = "/usr/lib64/libnvidia-ml.so.550.54.14"
	var entries []string
	for _, library := range []string{operator, own, elf32, leftover} {
		entries = append(entries, library, filepath.Join(filepath.Dir(library), libraryName)+" -> "+filepath.Base(library))
	}
	for module, want := range map[string]string{"570.86.15": operator, "550.54.14": leftover, "535.54.03": own, "550.54.140": operator, "": operator} {
		host := tree(t, append(entries, "proc/driver/nvidia/")...)
		must(t, os.WriteFile(filepath.Join(host, elf32), []byte("\x7fELF\x01\x01\x01"+strings.Repeat("\x00", 9)), 0o644))
		must(t, os.WriteFile(filepath.Join(host, "proc", moduleVersionFile), []byte("NVRM version: NVIDIA UNIX x86_64 Kernel Module  "+module+"  Thu Jan 23\n"), 0o644))
		root, err := FindRoot(host, "")
		must(t, err)
		if got := strings.TrimPrefix(root.Library, host); got != want {
			t.Errorf("with the module %q: got %s, want %s", module, got, want)
		}
	}
}

func TestContainersGetLibrariesFromUnusualPlaces(t *testing.T) {
	for _, dir := range []string{"usr/lib/nvidia/tesla", "opt/only-in-the-cache"} {
		t.Run(dir, func(t *testing.T) {
			machine := simtest.New(t, "L4")
			// The process keeps the library that it loaded first, wherever that is moved.
			driver := open(t, machine)
			usual, moved := filepath.Join(machine.Root, "usr/lib64"), filepath.Join(machine.Root, dir)
			must(t, os.MkdirAll(filepath.Dir(moved), 0o755))
			must(t, os.Rename(usual, moved))
			t.Cleanup(func() { must(t, os.Rename(moved, usual)) })
			if strings.HasPrefix(dir, "opt") {
				writeLinkerCache(t, machine.Root, dir)
			}

			var err error
			driver.root, err = FindRoot("/", machine.Root)
			must(t, err)
			editor, err := NewEditor(driver, "/hook", klog.Background())
			must(t, err)
			edits, err := editor.Common()
			must(t, err)
			for _, name := range []string{"libcuda.so.", "libnvidia-ml.so."} {
				want := filepath.Join(moved, name+sim.DriverVersion)
				if !slices.ContainsFunc(edits.Mounts, func(m *cdispec.Mount) bool { return m.HostPath == want }) {
					t.Errorf("%s is not mounted", want)
				}
			}
		})
	}
}

// writeLinkerCache has glibc's ldconfig index one directory of a root.
func writeLinkerCache(t *testing.T, root, dir string) {
	t.Helper()
	cache := filepath.Join(root, linkerCache)
	must(t, os.MkdirAll(filepath.Dir(cache), 0o755))
	t.Cleanup(func() { must(t, os.Remove(cache)) })
	if output, err := exec.Command("/sbin/ldconfig", "-r", root, "-X", "/"+dir).CombinedOutput(); err != nil {
		t.Fatalf("ldconfig: %v: %s", err, output)
	}
}
