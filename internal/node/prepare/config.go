package prepare

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	nvidiaapi "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// config is one of the driver's opaque configs in an allocation.
type config struct {
	*nvidiaapi.Config
	requests []string
	ofClass  bool
	// index and path are its place in the allocation.
	index int
	path  *field.Path
}

// decodeConfigs returns the driver's configs, those that override coming last.
// All must be valid, even those that apply to nothing.
func decodeConfigs(allocation *resourceapi.AllocationResult, driver string) ([]config, error) {
	var configs []config
	for _, source := range []resourceapi.AllocationConfigSource{resourceapi.AllocationConfigSourceClass, resourceapi.AllocationConfigSourceClaim} {
		for i, entry := range allocation.Devices.Config {
			if entry.Source != source || entry.Opaque == nil || entry.Opaque.Driver != driver {
				continue
			}
			path := field.NewPath("status", "allocation", "devices", "config").Index(i).Child("opaque", "parameters")
			decoded, err := nvidiaapi.Decode(entry.Opaque.Parameters.Raw, path)
			if err != nil {
				return nil, fmt.Errorf("bad config (%s): %w; correct it and recreate the claim", source, err)
			}
			configs = append(configs, config{Config: decoded, requests: entry.Requests, ofClass: source == resourceapi.AllocationConfigSourceClass, index: i, path: path})
		}
	}
	return configs, nil
}

// configFor picks the config of a device that was allocated for a request.
// A config of the other kind is passed over, unless the claim has it for that very request.
func configFor(configs []config, request string, form gpu.Form) (config, error) {
	kind := nvidiaapi.GpuConfigKind
	if form == gpu.MIG {
		kind = nvidiaapi.MigDeviceConfigKind
	}
	for _, c := range slices.Backward(configs) {
		named := slices.Contains(c.requests, request)
		applies := named || len(c.requests) == 0 || slices.Contains(c.requests, resourceclaim.BaseRequestRef(request))
		switch {
		case applies && c.Kind == kind:
			return c, nil
		case named && !c.ofClass:
			return config{}, field.Invalid(c.path.Child("kind"), c.Kind, fmt.Sprintf("request %q got a device of type %s, which takes a %s", request, form, kind))
		}
	}
	return config{Config: &nvidiaapi.Config{}}, nil
}

// apply turns a config into the settings of a use.
func (c config) apply(g *gpu.GPU, use *gpu.Use) error {
	if use.Form == gpu.MPS || c.wantsMPS() {
		// This keeps processes from going around the daemon. MIG has no such mode.
		if use.Form != gpu.MIG {
			use.ComputeMode = gpu.ComputeExclusiveProcess
		}
		return c.checkMPS(g, use.Form)
	}
	switch interval := c.interval(); {
	case g.TimeSlicing:
		use.TimeSlice = interval
	case interval != "" && interval != gpu.TimeSliceDefault:
		return field.Invalid(c.path.Child("sharing", "timeSlicingConfig", "interval"), interval,
			fmt.Sprintf("the interval of this %s cannot be set; remove the field, or select devices whose attribute timeSlicing is true", g.ProductName))
	}
	return nil
}

func (c config) checkMPS(g *gpu.GPU, form gpu.Form) error {
	if err := rules.CheckSharing(c.Config, form, c.path); err != nil {
		return err
	}
	if g.MPS.Problem != "" {
		return fmt.Errorf("this node cannot run MPS: %s; or select devices whose attribute mpsSupport is not %s", g.MPS.Problem, gpu.MPSUnsupported)
	}
	config := c.mpsConfig()
	if !g.HasMPSLimits() && (rules.HasLimits(config) || config.MultiUser) {
		return field.Forbidden(c.path.Child("sharing", "mpsConfig"), fmt.Sprintf("MPS on this %s has neither limits nor a multi-user mode; remove the field, or select a cudaComputeCapability of 7.0.0 or more", g.ProductName))
	}
	if config.MultiUser && !g.MPS.MultiUser {
		return field.Forbidden(c.path.Child("sharing", "mpsConfig", "multiUser"),
			fmt.Sprintf("MPS of driver %s has no multi-user mode; remove the field, or select devices whose attribute mpsSupport is %s", g.DriverVersion, gpu.MPSMultiUser))
	}
	return nil
}

func (c config) unmatchedKey(key nvidiaapi.DeviceKey, devices int) error {
	return field.Invalid(c.path.Child("sharing", "mpsConfig", "defaultPerDevicePinnedMemoryLimit"), key,
		fmt.Sprintf("the key matches no device that the config applies to; use the UUID of one, or an index from 0 to %d", devices-1))
}

func (c config) wantsMPS() bool {
	return c.Sharing != nil && c.Sharing.Strategy == nvidiaapi.MPS
}

func (c config) mpsConfig() nvidiaapi.MPSConfig {
	if c.Sharing == nil || c.Sharing.MPSConfig == nil {
		return nvidiaapi.MPSConfig{}
	}
	return *c.Sharing.MPSConfig
}

func (c config) interval() gpu.TimeSlice {
	if c.Sharing == nil || c.Sharing.TimeSlicingConfig == nil {
		return ""
	}
	return gpu.TimeSlice(c.Sharing.TimeSlicingConfig.Interval)
}
