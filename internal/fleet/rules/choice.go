package rules

import (
	"errors"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Config is one of the driver's configs in a claim, a class or an allocation. The zero value sets nothing.
type Config struct {
	nvidia.Config
	// Index and Path are its place there.
	Index int
	Path  *field.Path

	requests []string
	ofClass  bool
}

// Configs has those that override last.
type Configs []Config

// add passes over another driver's config.
func (all *Configs) add(driver string, opaque *resourceapi.OpaqueDeviceConfiguration, list *field.Path, c Config) error {
	if opaque == nil || opaque.Driver != driver {
		return nil
	}
	c.Path = list.Child("config").Index(c.Index).Child("opaque", "parameters")
	decoded, err := nvidia.Decode(opaque.Parameters.Raw, c.Path)
	if err == nil {
		c.Config = *decoded
		*all = append(*all, c)
	}
	return err
}

// ConfigsOfClass returns those that can be decoded, and the faults of the others.
func ConfigsOfClass(driver string, class resourceapi.DeviceClassSpec, path *field.Path) (all Configs, errs []error) {
	for i, entry := range class.Config {
		errs = append(errs, all.add(driver, entry.Opaque, path, Config{Index: i, ofClass: true}))
	}
	return all, errs
}

// ConfigsOfClaim is like ConfigsOfClass.
func ConfigsOfClaim(driver string, claim resourceapi.DeviceClaim, path *field.Path) (all Configs, errs []error) {
	for i, entry := range claim.Config {
		errs = append(errs, all.add(driver, entry.Opaque, path, Config{Index: i, requests: entry.Requests}))
	}
	return all, errs
}

// ConfigsOfAllocation is like ConfigsOfClass, with the faults joined.
func ConfigsOfAllocation(driver string, allocation *resourceapi.AllocationResult) (all Configs, faults error) {
	for _, source := range []resourceapi.AllocationConfigSource{resourceapi.AllocationConfigSourceClass, resourceapi.AllocationConfigSourceClaim} {
		for i, entry := range allocation.Devices.Config {
			if entry.Source != source {
				continue
			}
			c := Config{Index: i, requests: entry.Requests, ofClass: source == resourceapi.AllocationConfigSourceClass}
			if err := all.add(driver, entry.Opaque, field.NewPath("status", "allocation", "devices"), c); err != nil {
				faults = errors.Join(faults, fmt.Errorf("bad config (%s): %w; correct it and recreate the claim", source, err))
			}
		}
	}
	return all, faults
}

// KindFor is the kind of config that devices of a form take.
func KindFor(form gpu.Form) string {
	if form == gpu.MIG {
		return nvidia.MigDeviceConfigKind
	}
	return nvidia.GpuConfigKind
}

// For picks the config of a request's device. One of the other kind is passed over, unless
// the claim has it for that very request. That is a fault, and it is returned as unsuited.
func (all Configs) For(request string, form gpu.Form) (_ Config, unsuited bool) {
	for _, c := range slices.Backward(all) {
		if suits := c.Kind == KindFor(form); suits && c.appliesTo(request) || !c.ofClass && slices.Contains(c.requests, request) {
			return c, !suits
		}
	}
	return Config{}, false
}

func (c Config) appliesTo(request string) bool {
	return len(c.requests) == 0 || slices.Contains(c.requests, request) || slices.Contains(c.requests, resourceclaim.BaseRequestRef(request))
}
