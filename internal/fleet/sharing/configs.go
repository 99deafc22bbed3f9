package sharing

import (
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

type config struct {
	nvidia.Config
	requests []string
	ofClass  bool
}

// configs are the driver's, with those that override last.
type configs []config

// with adds a config if it is the driver's. It skips one that cannot be decoded, since no choice of device would mend that.
func (all configs) with(driver string, opaque *resourceapi.OpaqueDeviceConfiguration, c config) configs {
	if opaque == nil || opaque.Driver != driver {
		return all
	}
	decoded, err := nvidia.Decode(opaque.Parameters.Raw, nil)
	if err != nil {
		return all
	}
	c.Config = *decoded
	return append(all, c)
}

func configsOfClass(driver string, class *resourceapi.DeviceClass) (all configs) {
	for _, entry := range class.Spec.Config {
		all = all.with(driver, entry.Opaque, config{ofClass: true})
	}
	return all
}

func configsOfClaim(driver string, claim resourceapi.DeviceClaim) (all configs) {
	for _, entry := range claim.Config {
		all = all.with(driver, entry.Opaque, config{requests: entry.Requests})
	}
	return all
}

func configsOfAllocation(driver string, allocation *resourceapi.AllocationResult) (all configs) {
	for _, ofClass := range []bool{true, false} {
		for _, entry := range allocation.Devices.Config {
			if (entry.Source == resourceapi.AllocationConfigSourceClass) == ofClass {
				all = all.with(driver, entry.Opaque, config{requests: entry.Requests, ofClass: ofClass})
			}
		}
	}
	return all
}

// pick returns the config that Prepare would apply to a request's device, which takes
// configs of one kind. A config of the claim's that names the request wins even
// if it is of the wrong kind, and Prepare would then fail.
func (all configs) pick(request, kind string) (config, bool) {
	for _, c := range slices.Backward(all) {
		named := slices.Contains(c.requests, request)
		applies := named || len(c.requests) == 0 || slices.Contains(c.requests, resourceclaim.BaseRequestRef(request))
		if applies && c.Kind == kind || named && !c.ofClass {
			return c, true
		}
	}
	return config{}, false
}

func (all configs) interval(request string) gpu.TimeSlice {
	c, _ := all.pick(request, nvidia.GpuConfigKind)
	return c.interval()
}

func (c config) interval() gpu.TimeSlice {
	return gpu.TimeSlice(ptr.Deref(ptr.Deref(c.Sharing, nvidia.Sharing{}).TimeSlicingConfig, nvidia.TimeSlicingConfig{}).Interval)
}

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

// conditions are what a config needs of a device. They let pass the devices of
// NVIDIA's driver, which has the same name and fewer attributes.
func (c config) conditions() (conditions []string) {
	need := func(needed bool, condition string) {
		if needed {
			conditions = append(conditions, condition)
		}
	}
	sharing := ptr.Deref(c.Sharing, nvidia.Sharing{})
	mps := ptr.Deref(sharing.MPSConfig, nvidia.MPSConfig{})
	limited := rules.HasLimits(mps)
	need(sharing.Strategy == nvidia.MPS, runsMPS)
	need(mps.MultiUser, `kerf.?mpsSupport.orValue("") != "SingleUser"`)
	need(limited, `(!has(kerf.mpsSupport) || kerf.cudaComputeCapability.compareTo(semver("7.0.0")) >= 0)`)
	need(limited || c.interval() != "", `kerf.type != "mps"`)
	need(c.interval() != "" && c.interval() != gpu.TimeSliceDefault, `kerf.?timeSlicing.orValue(true)`)
	return conditions
}
