package rules

import (
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// CheckSharing refuses a config's sharing that no device of a form can have.
func CheckSharing(config *nvidia.Config, form gpu.Form, path *field.Path) error {
	sharing, path := ptr.Deref(config.Sharing, nvidia.Sharing{}), path.Child("sharing")
	switch {
	case form != gpu.MPS && sharing.Strategy != nvidia.MPS:
		return nil
	case form == gpu.Shared:
		return field.Forbidden(path.Child("strategy"), "MPS would shut the other claims out of a time-sliced GPU; use the class mps.gpu.nvidia.com, or claim a whole GPU")
	case sharing.TimeSlicingConfig != nil && sharing.TimeSlicingConfig.Interval != "":
		return field.Forbidden(path.Child("timeSlicingConfig", "interval"), "the clients of an MPS share run at once, not in time slices; remove the field, or use the class shared.gpu.nvidia.com")
	case form == gpu.MPS && HasLimits(ptr.Deref(sharing.MPSConfig, nvidia.MPSConfig{})):
		return field.Forbidden(path.Child("mpsConfig"), "an MPS share takes its limits from capacity.requests; remove them here")
	}
	return nil
}

// HasLimits says whether a config limits compute or memory.
func HasLimits(config nvidia.MPSConfig) bool {
	return config.DefaultActiveThreadPercentage != nil || config.DefaultPinnedDeviceMemoryLimit != nil || len(config.DefaultPerDevicePinnedMemoryLimit) > 0
}
