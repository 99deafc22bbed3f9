package rules

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// config is one of the driver's configs in a claim or a class.
type config struct {
	*nvidia.Config
	requests []string
	path     *field.Path
}

// decode returns nil for another driver's config.
func decode(driver string, opaque *resourceapi.OpaqueDeviceConfiguration, requests []string, path *field.Path) (*config, error) {
	if opaque == nil || opaque.Driver != driver {
		return nil, nil
	}
	path = path.Child("opaque", "parameters")
	decoded, err := nvidia.Decode(opaque.Parameters.Raw, path)
	if err != nil {
		return nil, err
	}
	return &config{decoded, requests, path}, nil
}

func kindFor(form gpu.Form) string {
	if form == gpu.MIG {
		return nvidia.MigDeviceConfigKind
	}
	return nvidia.GpuConfigKind
}

func (c *config) appliesTo(r Request) bool {
	return len(c.requests) == 0 || slices.Contains(c.requests, r.Name) || slices.Contains(c.requests, resourceclaim.BaseRequestRef(r.Name))
}

// checkConfigs judges the config that Prepare would pick for each request of a known form.
func checkConfigs(configs []*config, requests []Request, lookup Lookup) (errs []error) {
	for _, r := range requests {
		form, _ := lookup(r.DeviceClassName)
		if form == "" {
			continue
		}
		for _, c := range slices.Backward(configs) {
			if c.appliesTo(r) && c.Kind == kindFor(form) {
				if !r.isAdmin() {
					errs = append(errs, CheckSharing(c.Config, form, c.path), c.checkKeys(requests))
				}
				break
			}
			if slices.Contains(c.requests, r.Name) {
				errs = append(errs, field.Invalid(c.path.Child("kind"), c.Kind, fmt.Sprintf("request %q is for a device of type %s; write a %s", r.Name, form, kindFor(form))))
				break
			}
		}
	}
	return errs
}

// checkKeys refuses a limit for a device that no allocation can have.
func (c *config) checkKeys(requests []Request) error {
	most := map[string]int64{}
	for _, r := range requests {
		if base := resourceclaim.BaseRequestRef(r.Name); c.appliesTo(r) {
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
	limits := ptr.Deref(ptr.Deref(c.Sharing, nvidia.Sharing{}).MPSConfig, nvidia.MPSConfig{}).DefaultPerDevicePinnedMemoryLimit
	for _, key := range slices.Sorted(maps.Keys(limits)) {
		index, err := strconv.ParseInt(string(key), 10, 64)
		if isIndex := err == nil && index < devices && fmt.Sprint(index) == string(key); !isIndex && !strings.HasPrefix(string(key), prefix) {
			return field.Invalid(c.path.Child("sharing", "mpsConfig", "defaultPerDevicePinnedMemoryLimit"), key,
				fmt.Sprintf("the key can match no device that the config applies to; use a UUID that starts with %s, or an index from 0 to %d", prefix, devices-1))
		}
	}
	return nil
}
