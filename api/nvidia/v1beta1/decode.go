package v1beta1

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/json"
)

// Decode reads a config strictly. Its error names the field at fault, below path.
func Decode(raw []byte, path *field.Path) (*Config, error) {
	config := &Config{}
	strict, err := json.UnmarshalStrict(raw, config)
	if err == nil {
		// Another kind's fields are all unknown, so the kind is the better complaint.
		if errs := config.validateType(path); len(errs) > 0 {
			return nil, errs.ToAggregate()
		}
		err = errors.Join(strict...)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if errs := config.Sharing.validate(config.Kind, path.Child("sharing")); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	return config, nil
}

func (c *Config) validateType(path *field.Path) field.ErrorList {
	return slices.Concat(
		oneOf(path.Child("apiVersion"), c.APIVersion, APIVersion),
		oneOf(path.Child("kind"), c.Kind, GpuConfigKind, MigDeviceConfigKind),
	)
}

func (s *Sharing) validate(kind string, path *field.Path) field.ErrorList {
	if s == nil {
		return nil
	}
	errs := oneOf(path.Child("strategy"), s.Strategy, TimeSlicing, MPS)
	if config, path := s.TimeSlicingConfig, path.Child("timeSlicingConfig"); config != nil {
		switch {
		case kind != GpuConfigKind:
			errs = append(errs, field.Forbidden(path, "a partition has no time-slice interval; remove the field"))
		case s.Strategy == MPS:
			errs = append(errs, field.Forbidden(path, "needs strategy TimeSlicing"))
		case config.Interval != "":
			errs = append(errs, oneOf(path.Child("interval"), config.Interval, DefaultInterval, ShortInterval, MediumInterval, LongInterval)...)
		}
	}
	if config, path := s.MPSConfig, path.Child("mpsConfig"); config != nil {
		if s.Strategy == TimeSlicing {
			errs = append(errs, field.Forbidden(path, "needs strategy MPS"))
		}
		errs = append(errs, config.validate(path)...)
	}
	return errs
}

var deviceKey = regexp.MustCompile(`^(\d{1,2}|(GPU|MIG)-[-0-9a-fA-F]+)$`)

func (c *MPSConfig) validate(path *field.Path) (errs field.ErrorList) {
	if percent := c.DefaultActiveThreadPercentage; percent != nil && (*percent < 0 || *percent > 100) {
		errs = append(errs, field.Invalid(path.Child("defaultActiveThreadPercentage"), *percent, "must be from 0 to 100"))
	}
	if limit := c.DefaultPinnedDeviceMemoryLimit; limit != nil {
		errs = append(errs, limit.validate(path.Child("defaultPinnedDeviceMemoryLimit"))...)
	}
	for _, key := range slices.Sorted(maps.Keys(c.DefaultPerDevicePinnedMemoryLimit)) {
		path := path.Child("defaultPerDevicePinnedMemoryLimit").Key(string(key))
		if !deviceKey.MatchString(string(key)) {
			errs = append(errs, field.Invalid(path, string(key), "the key must be a device's index or UUID"))
		}
		errs = append(errs, c.DefaultPerDevicePinnedMemoryLimit[key].validate(path)...)
	}
	return errs
}

// hugeExponent matches quantities that take unbounded time to parse.
var hugeExponent = regexp.MustCompile(`[eE][-+]?\d{3}`)

func (m MemoryLimit) validate(path *field.Path) field.ErrorList {
	if !hugeExponent.MatchString(string(m)) {
		if quantity, err := m.Quantity(); err == nil && quantity.CmpInt64(1<<20) >= 0 && quantity.CmpInt64(1<<50) <= 0 {
			return nil
		}
	}
	return field.ErrorList{field.Invalid(path, string(m), "must be a quantity from 1Mi to 1Pi, such as 10Gi")}
}

func oneOf[T ~string](path *field.Path, value T, allowed ...T) field.ErrorList {
	if slices.Contains(allowed, value) {
		return nil
	}
	return field.ErrorList{field.NotSupported(path, string(value), allowed)}
}
