package rules

import (
	"k8s.io/apimachinery/pkg/util/validation/field"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// CheckSharing refuses a config's sharing that no device of a form can have.
func (c Config) CheckSharing(form gpu.Form) error {
	switch path := c.Path.Child("sharing"); {
	case form != gpu.MPS && !c.WantsMPS():
		return nil
	case form == gpu.Shared:
		return field.Forbidden(path.Child("strategy"), "MPS would shut the other claims out of a time-sliced GPU; use the class mps.gpu.nvidia.com, or claim a whole GPU")
	case c.Interval() != "":
		return field.Forbidden(path.Child("timeSlicingConfig", "interval"), "the clients of an MPS share run at once, not in time slices; remove the field, or use the class shared.gpu.nvidia.com")
	case form == gpu.MPS && HasLimits(c.MPSConfig()):
		return field.Forbidden(path.Child("mpsConfig"), "an MPS share takes its limits from capacity.requests; remove them here")
	}
	return nil
}

// HasLimits says whether a config limits compute or memory.
func HasLimits(config nvidia.MPSConfig) bool {
	return config.DefaultActiveThreadPercentage != nil || config.DefaultPinnedDeviceMemoryLimit != nil || len(config.DefaultPerDevicePinnedMemoryLimit) > 0
}
