package nvidia

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
)

// moduleVersionFile is in proc while the kernel module is loaded.
const moduleVersionFile = "driver/nvidia/version"

// ErrDriverChanged says that the loaded NVML no longer goes with the node's driver.
var ErrDriverChanged = errors.New("the NVIDIA driver has changed")

// Installation identifies one installed and loaded driver.
type Installation struct {
	library os.FileInfo
	module  string
	gpus    int
}

// Installation looks at files only, so it works when NVML does not.
func (r Root) Installation() Installation {
	library, _ := os.Stat(r.Library)
	module, _ := os.ReadFile(filepath.Join(r.Proc, moduleVersionFile))
	gpus, _ := os.ReadDir(filepath.Join(r.Proc, "driver/nvidia/gpus"))
	return Installation{library: library, module: string(module), gpus: len(gpus)}
}

// Outdates says that an NVML session, opened on an earlier installation and
// listing so many GPUs, must be opened again. A session may never list a GPU
// that the kernel found after it began.
func (i Installation) Outdates(earlier Installation, listed int) bool {
	return !os.SameFile(i.library, earlier.library) || i.module != earlier.module || i.gpus > earlier.gpus && i.gpus > listed
}

// ReplacesLibrary says that an earlier installation had another NVML than this one.
func (i Installation) ReplacesLibrary(earlier Installation) bool {
	return earlier.library != nil && !os.SameFile(i.library, earlier.library)
}

// PCIGPUs lists the addresses of the NVIDIA GPUs on the PCI bus that no other
// driver, such as vfio-pci, has taken.
func (r Root) PCIGPUs() []string {
	var addresses []string
	dirs, _ := filepath.Glob(filepath.Join(r.Sys, "bus/pci/devices/*"))
	for _, dir := range dirs {
		vendor, _ := os.ReadFile(filepath.Join(dir, "vendor"))
		class, _ := os.ReadFile(filepath.Join(dir, "class"))
		driver, err := os.Readlink(filepath.Join(dir, "driver"))
		if bytes.HasPrefix(vendor, []byte("0x10de")) && bytes.HasPrefix(class, []byte("0x03")) && (err != nil || filepath.Base(driver) == "nvidia") {
			addresses = append(addresses, filepath.Base(dir))
		}
	}
	return addresses
}
