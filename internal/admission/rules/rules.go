// Package rules holds what Kerf demands of claims and classes, on any GPU.
package rules

import (
	resourceapi "k8s.io/api/resource/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
)

// mpsClass is the class whose claims become MPS limits, and so must state them.
const mpsClass = "mps.gpu.nvidia.com"

// CheckClaim returns all that is wrong with a claim.
func CheckClaim(driver string, claim resourceapi.DeviceClaim, path *field.Path) error {
	var errs []error
	for i, request := range claim.Requests {
		path := path.Child("requests").Index(i)
		if exactly := request.Exactly; exactly != nil {
			errs = append(errs, checkLimits(exactly.DeviceClassName, exactly.Capacity, path.Child("exactly"))...)
		}
		for j, option := range request.FirstAvailable {
			errs = append(errs, checkLimits(option.DeviceClassName, option.Capacity, path.Child("firstAvailable").Index(j))...)
		}
	}
	for i, config := range claim.Config {
		errs = append(errs, checkConfig(driver, config.Opaque, path.Child("config").Index(i)))
	}
	return utilerrors.NewAggregate(errs)
}

// CheckClass returns all that is wrong with a class.
func CheckClass(driver string, class resourceapi.DeviceClassSpec, path *field.Path) error {
	var errs []error
	for i, config := range class.Config {
		errs = append(errs, checkConfig(driver, config.Opaque, path.Child("config").Index(i)))
	}
	return utilerrors.NewAggregate(errs)
}

func checkConfig(driver string, opaque *resourceapi.OpaqueDeviceConfiguration, path *field.Path) error {
	if opaque == nil || opaque.Driver != driver {
		return nil
	}
	_, err := nvidia.Decode(opaque.Parameters.Raw, path.Child("opaque", "parameters"))
	return err
}

func checkLimits(class string, capacity *resourceapi.CapacityRequirements, path *field.Path) (errs []error) {
	if class != mpsClass {
		return nil
	}
	stated := ptr.Deref(capacity, resourceapi.CapacityRequirements{}).Requests
	require := func(name resourceapi.QualifiedName, example string) {
		if _, ok := stated[name]; !ok {
			errs = append(errs, field.Required(path.Child("capacity", "requests").Key(string(name)),
				"a share of "+mpsClass+" must state its limit, such as "+example))
		}
	}
	require("memory", "10Gi")
	require("compute", "250 for a quarter of the GPU")
	return errs
}
