package rules

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
)

// checkConfigs judges the config that Prepare would pick for each request of a known form.
func checkConfigs(configs Configs, requests []Request, lookup Lookup) (errs []error) {
	for _, r := range requests {
		form, _ := lookup(r.DeviceClassName)
		switch c, unsuited := configs.For(r.Name, form); {
		case form == "":
		case unsuited:
			errs = append(errs, field.Invalid(c.Path.Child("kind"), c.Kind, fmt.Sprintf("request %q is for a device of type %s; write a %s", r.Name, form, KindFor(form))))
		case !r.isAdmin():
			errs = append(errs, c.CheckSharing(form), c.checkKeys(requests))
		}
	}
	return errs
}

// checkKeys refuses a limit for a device that no allocation can have.
func (c Config) checkKeys(requests []Request) error {
	most := map[string]int64{}
	for _, r := range requests {
		if base := resourceclaim.BaseRequestRef(r.Name); c.appliesTo(r.Name) {
			most[base] = max(most[base], r.mostDevices())
		}
	}
	var devices int64
	for _, n := range most {
		devices += n
	}
	prefix := "GPU-"
	if c.Kind == nvidia.MigDeviceConfigKind {
		prefix = "MIG-"
	}
	limits := c.MPSConfig().DefaultPerDevicePinnedMemoryLimit
	for _, key := range slices.Sorted(maps.Keys(limits)) {
		index, err := strconv.ParseInt(string(key), 10, 64)
		if isIndex := err == nil && index < devices && fmt.Sprint(index) == string(key); !isIndex && !strings.HasPrefix(string(key), prefix) {
			return field.Invalid(c.Path.Child("sharing", "mpsConfig", "defaultPerDevicePinnedMemoryLimit"), key,
				fmt.Sprintf("the key can match no device that the config applies to; use a UUID that starts with %s, or an index from 0 to %d", prefix, devices-1))
		}
	}
	return nil
}
