package nvidia

import (
	"errors"
	"fmt"
	"sync"

	"github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Driver is an open NVML session.
type Driver struct {
	root        Root
	nvml        nvml.Interface
	devices     device.Interface
	version     string
	cudaVersion string
	symbols     sync.Map
}

// Open loads and initialises the NVML of a driver root.
func Open(root Root) (*Driver, error) {
	library := nvml.New(nvml.WithLibraryPath(root.Library))
	// Not INIT_FLAG_NO_ATTACH, after which most drivers count no GPU.
	if err := check(library.InitWithFlags(nvml.INIT_FLAG_NO_GPUS)); err != nil {
		return nil, fmt.Errorf("initialise %s: %w; check that the nvidia kernel module is loaded and has the same version", root.Library, err)
	}
	d := &Driver{root: root, nvml: library, devices: device.New(library)}
	var ret nvml.Return
	if d.version, ret = library.SystemGetDriverVersion(); ret != nvml.SUCCESS {
		return nil, errors.Join(fmt.Errorf("read the driver's version: %w", check(ret)), d.Close())
	}
	if err := checkSupported(d.version); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	if d.has("nvmlSystemGetCudaDriverVersion") {
		if version, ret := library.SystemGetCudaDriverVersion(); ret == nvml.SUCCESS {
			d.cudaVersion = fmt.Sprintf("%d.%d", version/1000, version%1000/10)
		}
	}
	return d, nil
}

// Close ends the session. No call on it or its Handles may be under way.
func (d *Driver) Close() error {
	return check(d.nvml.Shutdown())
}

// Root returns where the driver is installed.
func (d *Driver) Root() Root {
	return d.root
}

// Version is the driver's, as in 580.95.05.
func (d *Driver) Version() string {
	return d.version
}

// Count returns how many GPUs NVML lists.
func (d *Driver) Count() (int, error) {
	count, ret := d.nvml.DeviceGetCount()
	return count, failed("count the GPUs", ret)
}

// find gets a new handle on a GPU. It goes by the PCI address: a search by UUID
// takes seconds under load, and fails if any other GPU is lost.
func (d *Driver) find(g *gpu.GPU) (nvml.Device, nvml.Return) {
	handle, ret := d.nvml.DeviceGetHandleByPciBusId(g.PCIBusID)
	if ret == nvml.ERROR_NOT_FOUND {
		return nil, nvml.ERROR_GPU_NOT_FOUND
	}
	if ret != nvml.SUCCESS {
		return nil, ret
	}
	uuid, ret := handle.GetUUID()
	if ret == nvml.SUCCESS && uuid != g.UUID {
		return nil, nvml.ERROR_GPU_NOT_FOUND
	}
	return handle, ret
}

// has says whether the library exports a function. Calling one that it lacks
// would end the process.
func (d *Driver) has(symbol string) bool {
	found, ok := d.symbols.Load(symbol)
	if !ok {
		found = d.nvml.Extensions().LookupSymbol(symbol) == nil
		d.symbols.Store(symbol, found)
	}
	return found == true
}

// nvmlError is a return code that also matches the errors of package gpu.
type nvmlError struct {
	code nvml.Return
	text string
}

func (e nvmlError) Error() string {
	return e.text
}

func (e nvmlError) Is(target error) bool {
	switch e.code {
	case nvml.ERROR_GPU_IS_LOST, nvml.ERROR_GPU_NOT_FOUND:
		return target == gpu.ErrLost
	case nvml.ERROR_NOT_SUPPORTED, nvml.ERROR_NO_PERMISSION, nvml.ERROR_RESET_REQUIRED:
		return target == gpu.ErrImpossible
	case nvml.ERROR_LIB_RM_VERSION_MISMATCH, nvml.ERROR_DRIVER_NOT_LOADED:
		return target == ErrDriverChanged
	default:
		return false
	}
}

func check(ret nvml.Return) error {
	if ret == nvml.SUCCESS {
		return nil
	}
	if ret == nvml.ERROR_GPU_NOT_FOUND {
		return nvmlError{code: ret, text: "NVML: the GPU is no longer at its PCI address"}
	}
	// The text comes from the library, so it is fetched while that is loaded.
	return nvmlError{code: ret, text: "NVML: " + ret.Error()}
}

func failed(action string, ret nvml.Return) error {
	if ret == nvml.SUCCESS {
		return nil
	}
	return fmt.Errorf("%s: %w", action, check(ret))
}

// absent says that a query has no answer on this GPU, as opposed to having failed.
func absent(ret nvml.Return) bool {
	return ret == nvml.ERROR_NOT_SUPPORTED || ret == nvml.ERROR_INVALID_ARGUMENT || ret == nvml.ERROR_FUNCTION_NOT_FOUND
}
