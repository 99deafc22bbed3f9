package prepare

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	nvidiaapi "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// config is the one of an allocation's configs that applies to a device.
type config struct{ rules.Config }

func configFor(configs rules.Configs, request string, form gpu.Form) (config, error) {
	c, unsuited := configs.For(request, form)
	if unsuited {
		return config{}, field.Invalid(c.Path.Child("kind"), c.Kind, fmt.Sprintf("request %q got a device of type %s, which takes a %s", request, form, rules.KindFor(form)))
	}
	return config{c}, nil
}

// apply turns a config into the settings of a use.
func (c config) apply(g *gpu.GPU, use *gpu.Use) error {
	if use.Form == gpu.MPS || c.WantsMPS() {
		// This keeps processes from going around the daemon. MIG has no such mode.
		if use.Form != gpu.MIG {
			use.ComputeMode = gpu.ComputeExclusiveProcess
		}
		return c.checkMPS(g, use.Form)
	}
	switch interval := gpu.TimeSlice(c.Interval()); {
	case g.TimeSlicing:
		use.TimeSlice = interval
	case interval != "" && interval != gpu.TimeSliceDefault:
		return field.Invalid(c.Path.Child("sharing", "timeSlicingConfig", "interval"), interval,
			fmt.Sprintf("the interval of this %s cannot be set; remove the field, or select devices whose attribute timeSlicing is true", g.ProductName))
	}
	return nil
}

func (c config) checkMPS(g *gpu.GPU, form gpu.Form) error {
	if err := c.CheckSharing(form); err != nil {
		return err
	}
	if g.MPS.Problem != "" {
		return fmt.Errorf("this node cannot run MPS: %s; or select devices whose attribute mpsSupport is not %s", g.MPS.Problem, gpu.MPSUnsupported)
	}
	config := c.MPSConfig()
	if !g.HasMPSLimits() && (rules.HasLimits(config) || config.MultiUser) {
		return field.Forbidden(c.Path.Child("sharing", "mpsConfig"), fmt.Sprintf("MPS on this %s has neither limits nor a multi-user mode; remove the field, or select a cudaComputeCapability of 7.0.0 or more", g.ProductName))
	}
	if config.MultiUser && !g.MPS.MultiUser {
		return field.Forbidden(c.Path.Child("sharing", "mpsConfig", "multiUser"),
			fmt.Sprintf("MPS of driver %s has no multi-user mode; remove the field, or select devices whose attribute mpsSupport is %s", g.DriverVersion, gpu.MPSMultiUser))
	}
	return nil
}

func (c config) unmatchedKey(key nvidiaapi.DeviceKey, devices int) error {
	return field.Invalid(c.Path.Child("sharing", "mpsConfig", "defaultPerDevicePinnedMemoryLimit"), key,
		fmt.Sprintf("the key matches no device that the config applies to; use the UUID of one, or an index from 0 to %d", devices-1))
}
