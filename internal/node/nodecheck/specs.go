package nodecheck

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/plural"
)

func checkNodes(root nvidia.Root, layout gpu.Layout) Result {
	missing := root.CheckNodes(layout.Minor)
	if missing == nil {
		return Passed.of("nodes", "its device node, nvidiactl and nvidia-uvm are there")
	}
	if lack, ok := errors.AsType[nvidia.MissingNodeError](missing); !ok || !lack.Makeable {
		return Failed.of("nodes", "%v", missing)
	}
	return Warned.of("nodes", "%v, or let the plugin do that", missing)
}

// checkSpecs builds the edits of each device that exists now, as Prepare would.
func (s session) checkSpecs(g *gpu.GPU, layout gpu.Layout) Result {
	devices := []gpu.Device{{Form: gpu.Whole}, {Form: gpu.Monitor}}
	for _, instance := range layout.Instances {
		if len(instance.Computes) > 0 {
			devices = append(devices, g.DevicesOf(instance)...)
		}
	}
	common, err := s.editor.Common()
	all := []cdispec.ContainerEdits{common}
	for _, device := range devices {
		if err == nil {
			var edits cdispec.ContainerEdits
			edits, err = s.editor.Device(g, layout, device)
			all = append(all, edits)
		}
	}
	if err == nil {
		err = claimspec.Validate(all...)
	}
	switch _, noNode := errors.AsType[nvidia.MissingNodeError](err); {
	case noNode && s.driver.Root().CheckNodes(layout.Minor) != nil:
		return Unchecked.of("cdi", "the specs need the missing device nodes")
	case err != nil:
		return Failed.of("cdi", "%v; reinstall the driver, or name its root with --driver-root", err)
	case !slices.ContainsFunc(common.Mounts, isCUDA):
		return Failed.of("cdi", "containers would get no libcuda.so.%s; install the driver's CUDA library", g.DriverVersion)
	default:
		return Passed.of("cdi", "valid specs for %s, with %s of the driver", plural.Count(len(devices), "device"), plural.Count(len(common.Mounts), "file"))
	}
}

func isCUDA(mount *cdispec.Mount) bool {
	return strings.HasPrefix(filepath.Base(mount.ContainerPath), "libcuda.so")
}
