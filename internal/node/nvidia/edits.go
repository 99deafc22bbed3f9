package nvidia

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-nvlib/pkg/nvlib/device"
	"github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi"
	transformroot "github.com/NVIDIA/nvidia-container-toolkit/pkg/nvcdi/transform/root"
	"k8s.io/klog/v2"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// commonEditsLife bounds how long a spec can name a socket that is gone, or
// miss one that is new.
const commonEditsLife = time.Minute

// Editor says what a container needs in order to use the driver and its GPUs.
// The edits that it returns are shared, and must not be changed.
type Editor struct {
	driver  *Driver
	session *borrowedSession
	nvcdi   nvcdi.Interface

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
	session := &borrowedSession{Interface: driver.nvml, driver: driver}
	library, err := nvcdi.New(
		nvcdi.WithMode(nvcdi.ModeNvml),
		nvcdi.WithNvmlLib(session),
		nvcdi.WithDeviceLib(device.New(session)),
		nvcdi.WithDriverRoot(driver.root.Driver),
		nvcdi.WithDevRoot(driver.root.DevRoot),
		nvcdi.WithLibrarySearchPaths([]string{filepath.Dir(driver.root.Library)}),
		nvcdi.WithNVIDIACDIHookPath(hookPath),
		nvcdi.WithLogger(toolkitLogger{logger.WithName("nvcdi").V(4)}),
		nvcdi.WithFeatureFlags(nvcdi.FeatureDisableNvsandboxUtils),
		// That hook opens NVML at each container start, for limits that no claim sets.
		nvcdi.WithDisabledHooks("apply-cuda-memory-limits"),
	)
	return &Editor{driver: driver, session: session, nvcdi: library}, err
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
	edits, err := e.wholeGPU(g, layout.Minor)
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
	if d.Partition.RunsGraphics() {
		// It needs the GPU's nodes in /dev/dri too, and the links to them.
		edits.DeviceNodes = append(capabilities, edits.DeviceNodes...)
		return edits, err
	}
	parent := edits.DeviceNodes[slices.IndexFunc(edits.DeviceNodes, hasPath(nodePath(layout.Minor)))]
	return cdispec.ContainerEdits{DeviceNodes: append(capabilities, parent), AdditionalGIDs: edits.AdditionalGIDs}, err
}

func (e *Editor) wholeGPU(g *gpu.GPU, minor int) (cdispec.ContainerEdits, error) {
	key := gpuKey{g.UUID, minor}
	if cached, ok := e.byGPU.Load(key); ok {
		return cached.(cdispec.ContainerEdits), nil
	}
	e.session.gpus.Store(g.UUID, g)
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
	// nvcdi puts the links in /dev/dri/by-path below this process's view of the node.
	for _, hook := range edits.Hooks {
		for i, arg := range hook.Args {
			hook.Args[i] = strings.Replace(arg, "::"+filepath.Join(root.DevRoot, "dev")+"/", "::/dev/", 1)
		}
	}
	spec := cdispec.Spec{ContainerEdits: edits}
	err := transformroot.New(transformroot.WithRoot(root.Host), transformroot.WithTargetRoot("/")).Transform(&spec)
	return spec.ContainerEdits, err
}

// Ready says whether a container could be given the GPU with a minor number,
// once the device nodes that the node lacks have been made.
func (e *Editor) Ready(ctx context.Context, minor int) error {
	if err := e.driver.root.makeNodes(ctx, minor); err != nil {
		return err
	}
	_, err := e.Common()
	return err
}

func hasPath(path string) func(*cdispec.DeviceNode) bool {
	return func(node *cdispec.DeviceNode) bool { return node.Path == path }
}
