// Package rules holds what Kerf demands of claims and classes, on any GPU.
// The controller's admission webhook, the plugin and kerf explain all check them.
// The chart's claim-policy.yaml repeats the plainer rules in CEL, so that they
// hold without the controller.
package rules

import (
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// CheckClaim returns all that is wrong with a claim.
func CheckClaim(driver string, lookup Lookup, claim resourceapi.DeviceClaim, path *field.Path) error {
	configs, errs := ConfigsOfClaim(driver, claim, path)
	requests := RequestsOf(claim, path)
	for _, r := range requests {
		if form, ours := lookup(r.DeviceClassName); ours {
			errs = append(errs, r.check(form)...)
		}
	}
	return utilerrors.NewAggregate(append(errs, checkConfigs(configs, requests, lookup)...))
}

// CheckClass returns all that is wrong with a class.
func CheckClass(driver string, class resourceapi.DeviceClassSpec, path *field.Path) error {
	configs, errs := ConfigsOfClass(driver, class, path)
	if form, _ := formOf(driver, class); form != "" {
		c, _ := configs.For("", form)
		errs = append(errs, c.CheckSharing(form))
	}
	return utilerrors.NewAggregate(errs)
}

// Concerns says whether a claim may get devices of the driver.
func Concerns(lookup Lookup, claim resourceapi.DeviceClaim) bool {
	return slices.ContainsFunc(RequestsOf(claim, nil), func(r Request) bool {
		_, ours := lookup(r.DeviceClassName)
		return ours
	})
}
