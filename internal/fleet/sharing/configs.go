package sharing

import (
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
)

const runsMPS = `kerf.type != "shared" && kerf.?mpsSupport.orValue("") != "Unsupported"`

// SelectsMPSSupport says that admission has told the scheduler that a claim needs a node with MPS.
func SelectsMPSSupport(claim resourceapi.DeviceClaim) bool {
	for r := range requestsOf(claim) {
		if slices.ContainsFunc(*r.selectors, func(s resourceapi.DeviceSelector) bool {
			return s.CEL != nil && strings.Contains(s.CEL.Expression, runsMPS)
		}) {
			return true
		}
	}
	return false
}

// conditionsOf says what a config needs of a device. They let pass the devices of
// NVIDIA's driver, which has the same name and fewer attributes.
func conditionsOf(c rules.Config) (conditions []string) {
	need := func(needed bool, condition string) {
		if needed {
			conditions = append(conditions, condition)
		}
	}
	limited, interval := rules.HasLimits(c.MPSConfig()), c.Interval()
	need(c.WantsMPS(), runsMPS)
	need(c.MPSConfig().MultiUser, `kerf.?mpsSupport.orValue("") != "SingleUser"`)
	need(limited, `(!has(kerf.mpsSupport) || kerf.cudaComputeCapability.compareTo(semver("7.0.0")) >= 0)`)
	need(limited || interval != "", `kerf.type != "mps"`)
	need(interval != "" && interval != nvidia.DefaultInterval, `kerf.?timeSlicing.orValue(true)`)
	return conditions
}
