package v1beta1

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// FuzzDecode needs no clock to find a hang: the fuzzer reports an input that
// takes 10 s.
func FuzzDecode(f *testing.F) {
	for _, sample := range valid {
		f.Add(sample.raw)
	}
	f.Add(config(MigDeviceConfigKind, `{"strategy":"MPS","timeSlicingConfig":{"interval":"Long"},"other":1}`))
	f.Fuzz(checkConfig)
}

// FuzzMemoryLimit stays on the one field that has a grammar of its own.
func FuzzMemoryLimit(f *testing.F) {
	for _, limit := range []string{`"10Gi"`, `1048576`, `"1.5e9"`, `"1e999999999"`, `1e-999999999`, `"-1Ei"`, `null`} {
		f.Add("0", limit)
	}
	f.Fuzz(func(t *testing.T, key, limit string) {
		checkConfig(t, mps(`"defaultPinnedDeviceMemoryLimit":`+limit))
		checkConfig(t, mps(`"defaultPerDevicePinnedMemoryLimit":{"`+key+`":`+limit+`}`))
	})
}

func checkConfig(t *testing.T, raw string) {
	path := field.NewPath("parameters")
	decoded, err := Decode([]byte(raw), path)
	if err != nil {
		if decoded != nil || !strings.Contains(err.Error(), path.String()) {
			t.Fatalf("got %v with an error that should name its field: %v", decoded, err)
		}
		return
	}
	checkUsable(t, decoded)
	encoded, err := json.Marshal(decoded)
	if err != nil {
		t.Fatal(err)
	}
	again, err := Decode(encoded, path)
	if diff := cmp.Diff(decoded, again, cmpopts.EquateEmpty()); err != nil || diff != "" {
		t.Fatalf("%s reads back differently: %v\n%s", encoded, err, diff)
	}
}

// checkUsable asserts what Prepare takes on trust.
func checkUsable(t *testing.T, c *Config) {
	if c.APIVersion != APIVersion || c.Kind != GpuConfigKind && c.Kind != MigDeviceConfigKind {
		t.Fatalf("accepted the type %v", c.TypeMeta)
	}
	if c.Sharing == nil {
		return
	}
	slicing, limits := c.Sharing.TimeSlicingConfig, c.Sharing.MPSConfig
	if (c.Sharing.Strategy != TimeSlicing || limits != nil) && (c.Sharing.Strategy != MPS || slicing != nil) {
		t.Fatalf("accepted the mixture %+v", c.Sharing)
	}
	if slicing != nil && (c.Kind != GpuConfigKind || !slices.Contains([]Interval{"", "Default", "Short", "Medium", "Long"}, slicing.Interval)) {
		t.Fatalf("accepted the interval %q in a %s", slicing.Interval, c.Kind)
	}
	if limits == nil {
		return
	}
	if percent := limits.DefaultActiveThreadPercentage; percent != nil && (*percent < 0 || *percent > 100) {
		t.Fatalf("accepted %d percent", *percent)
	}
	memory := slices.Collect(maps.Values(limits.DefaultPerDevicePinnedMemoryLimit))
	if limits.DefaultPinnedDeviceMemoryLimit != nil {
		memory = append(memory, *limits.DefaultPinnedDeviceMemoryLimit)
	}
	for _, limit := range memory {
		if quantity, err := limit.Quantity(); err != nil || quantity.Value() < 1<<20 || quantity.Value() > 1<<50 {
			t.Fatalf("accepted the limit %q, which is %d bytes: %v", limit, quantity.Value(), err)
		}
	}
}
