package nvidia

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi"
	transformroot "github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi/transform/root"
	"k8s.io/klog/v2"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// commonEditsLife bounds how long a spec can name a socket that is gone, or
// miss one that is new.
const commonEditsLife = time.Minute

var controlNodes = []string{"/dev/nvidiactl", "/dev/nvidia-uvm"}

// Editor says what a container needs in order to use the driver and its GPUs.
// The edits that it returns are shared, and must not be changed.
type Editor struct {
	driver *Driver
	nvcdi  nvcdi.Interface

	mu         sync.Mutex
	common     cdispec.ContainerEdits
	commonRead time.Time
	// byGPU holds a cdispec.ContainerEdits for each gpuKey.
	byGPU sync.Map
}

type gpuKey struct {
	uuid  string
	minor int
}

// NewEditor takes the path of nvidia-cdi-hook on the node.
func NewEditor(driver *Driver, hookPath string, logger klog.Logger) (*Editor, error) {
	library, err := nvcdi.New(
		nvcdi.WithMode(nvcdi.ModeNvml),
		nvcdi.WithNvmlLib(borrowed{driver.nvml}),
		nvcdi.WithDeviceLib(driver.devices),
		nvcdi.WithDriverRoot(driver.root.Driver),
		nvcdi.WithDevRoot(driver.root.DevRoot),
		nvcdi.WithLibrarySearchPaths([]string{filepath.Dir(driver.root.Library)}),
		nvcdi.WithNVIDIACDIHookPath(hookPath),
		nvcdi.WithLogger(toolkitLogger{logger.WithName("nvcdi").V(4)}),
		nvcdi.WithFeatureFlags(nvcdi.FeatureDisableNvsandboxUtils),
		// That hook opens NVML at each container start, for limits that no claim sets.
		nvcdi.WithDisabledHooks("apply-cuda-memory-limits"),
	)
	return &Editor{driver: driver, nvcdi: library}, err
}

// Common returns the driver's libraries, programs and control nodes.
func (e *Editor) Common() (cdispec.ContainerEdits, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.commonRead) < commonEditsLife {
		return e.common, nil
	}
	found, err := e.nvcdi.GetCommonEdits()
	if err != nil {
		return cdispec.ContainerEdits{}, fmt.Errorf("find the driver's files: %w", err)
	}
	edits, err := e.forNode(*found.ContainerEdits, controlNodes...)
	if err == nil {
		e.common, e.commonRead = edits, time.Now()
	}
	return edits, err
}

// Device returns the device nodes of one device, which must exist in the layout.
func (e *Editor) Device(g *gpu.GPU, layout gpu.Layout, d gpu.Device) (cdispec.ContainerEdits, error) {
	edits, err := e.wholeGPU(gpuKey{g.UUID, layout.Minor})
	switch {
	case err == nil && d.Form == gpu.Monitor && g.MIG != gpu.MIGNone:
		// This capability shows every partition, also those carved later.
		capabilities, err := e.driver.root.capabilityNodes("mig/monitor")
		edits.DeviceNodes = append(capabilities, edits.DeviceNodes...)
		return edits, err
	case err != nil || d.Form != gpu.MIG:
		return edits, err
	}
	instance, compute, ok := layout.Find(d)
	if !ok {
		return edits, fmt.Errorf("%w: partition %s does not exist, and admin access carves none; use the class monitor.gpu.nvidia.com", gpu.ErrImpossible, d.Partition)
	}
	// nvcdi leaves out capability nodes that the node's /dev lacks, as it does
	// for instances made from inside a container.
	capabilities, err := e.driver.root.capabilityNodes(
		fmt.Sprintf("gpu%d/mig/gi%d/access", layout.Minor, instance.ID),
		fmt.Sprintf("gpu%d/mig/gi%d/ci%d/access", layout.Minor, instance.ID, compute.ID),
	)
	parent := edits.DeviceNodes[slices.IndexFunc(edits.DeviceNodes, hasPath(nodePath(layout.Minor)))]
	return cdispec.ContainerEdits{DeviceNodes: append(capabilities, parent), AdditionalGIDs: edits.AdditionalGIDs}, err
}

func (e *Editor) wholeGPU(key gpuKey) (cdispec.ContainerEdits, error) {
	if cached, ok := e.byGPU.Load(key); ok {
		return cached.(cdispec.ContainerEdits), nil
	}
	devices, err := e.nvcdi.GetDeviceSpecsByID(key.uuid)
	if err != nil {
		return cdispec.ContainerEdits{}, fmt.Errorf("find the GPU's device nodes: %w", err)
	}
	edits, err := e.forNode(devices[0].ContainerEdits, nodePath(key.minor))
	if err == nil {
		e.byGPU.Store(key, edits)
	}
	return edits, err
}

// forNode turns this process's paths into the node's. It insists on the
// required device nodes, which nvcdi would drop with a warning.
func (e *Editor) forNode(edits cdispec.ContainerEdits, required ...string) (cdispec.ContainerEdits, error) {
	root := e.driver.root
	for _, path := range required {
		if !slices.ContainsFunc(edits.DeviceNodes, hasPath(path)) {
			return edits, root.missingNode(path)
		}
	}
	spec := cdispec.Spec{ContainerEdits: edits}
	err := transformroot.New(transformroot.WithRoot(root.Host), transformroot.WithTargetRoot("/")).Transform(&spec)
	return spec.ContainerEdits, err
}

// Check says whether a container could be given the GPU with a minor number.
func (e *Editor) Check(minor int) error {
	for _, path := range append([]string{nodePath(minor)}, controlNodes...) {
		if _, err := os.Stat(filepath.Join(e.driver.root.DevRoot, path)); err != nil {
			return e.driver.root.missingNode(path)
		}
	}
	_, err := e.Common()
	return err
}

func (r Root) missingNode(path string) error {
	onNode := filepath.Join("/", strings.TrimPrefix(filepath.Join(r.DevRoot, path), r.Host))
	return fmt.Errorf("the device node %s is missing; on the node, run nvidia-smi and nvidia-modprobe -u -c=0 to create it", onNode)
}

func nodePath(minor int) string {
	return fmt.Sprintf("/dev/nvidia%d", minor)
}

func hasPath(path string) func(*cdispec.DeviceNode) bool {
	return func(node *cdispec.DeviceNode) bool { return node.Path == path }
}

// borrowed lends the open session to nvcdi, which would start and end one around
// each call. That attaches every GPU, hung ones too, and races with go-nvml's
// look-up of symbols.
type borrowed struct{ nvml.Interface }

func (borrowed) Init() nvml.Return     { return nvml.SUCCESS }
func (borrowed) Shutdown() nvml.Return { return nvml.SUCCESS }

// toolkitLogger passes on the toolkit's messages. Its warnings are mostly
// about optional files, so all are verbose output.
type toolkitLogger struct{ klog.Logger }

func (l toolkitLogger) Tracef(string, ...any)               {}
func (l toolkitLogger) Debugf(string, ...any)               {}
func (l toolkitLogger) Infof(format string, args ...any)    { l.Info(fmt.Sprintf(format, args...)) }
func (l toolkitLogger) Warningf(format string, args ...any) { l.Infof(format, args...) }
func (l toolkitLogger) Errorf(format string, args ...any)   { l.Infof(format, args...) }
