package v1beta1

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func config(kind, sharing string) string {
	return `{"apiVersion":"resource.nvidia.com/v1beta1","kind":"` + kind + `","sharing":` + sharing + `}`
}

func mps(fields string) string {
	return config(GpuConfigKind, `{"strategy":"MPS","mpsConfig":{`+fields+`}}`)
}

var valid = map[string]struct {
	raw     string
	kind    string
	sharing *Sharing
}{
	"no sharing": {config(GpuConfigKind, "null"), GpuConfigKind, nil},
	"interval": {
		config(GpuConfigKind, `{"strategy":"TimeSlicing","timeSlicingConfig":{"interval":"Long"}}`), GpuConfigKind,
		&Sharing{Strategy: TimeSlicing, TimeSlicingConfig: &TimeSlicingConfig{Interval: LongInterval}},
	},
	"time-sliced partition": {config(MigDeviceConfigKind, `{"strategy":"TimeSlicing"}`), MigDeviceConfigKind, &Sharing{Strategy: TimeSlicing}},
	"every MPS field": {
		mps(`"defaultActiveThreadPercentage":50,"defaultPinnedDeviceMemoryLimit":"10Gi","defaultPerDevicePinnedMemoryLimit":{"0":8589934592},"multiUser":true`), GpuConfigKind,
		&Sharing{Strategy: MPS, MPSConfig: &MPSConfig{
			DefaultActiveThreadPercentage:     new(50),
			DefaultPinnedDeviceMemoryLimit:    new(MemoryLimit("10Gi")),
			DefaultPerDevicePinnedMemoryLimit: map[DeviceKey]MemoryLimit{"0": "8589934592"},
			MultiUser:                         true,
		}},
	},
}

func TestDecode(t *testing.T) {
	for name, test := range valid {
		t.Run(name, func(t *testing.T) {
			got, err := Decode([]byte(test.raw), field.NewPath("parameters"))
			if err != nil {
				t.Fatal(err)
			}
			want := &Config{TypeMeta: metav1.TypeMeta{APIVersion: APIVersion, Kind: test.kind}, Sharing: test.sharing}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

var invalid = map[string]struct{ raw, names string }{
	"not an object":       {`[]`, "parameters"},
	"other version":       {`{"apiVersion":"v1","kind":"GpuConfig"}`, "parameters.apiVersion"},
	"other kind":          {`{"apiVersion":"resource.nvidia.com/v1beta1","kind":"VfioDeviceConfig","iommu":{}}`, "parameters.kind"},
	"unknown field":       {config(GpuConfigKind, `{"strategy":"TimeSlicing","timeSlicingConfig":{"intervall":"Long"}}`), "sharing.timeSlicingConfig.intervall"},
	"field in wrong case": {config(GpuConfigKind, `{"Strategy":"MPS"}`), "sharing.Strategy"},
	"no strategy":         {config(GpuConfigKind, `{}`), "sharing.strategy"},
	"unknown interval":    {config(GpuConfigKind, `{"strategy":"TimeSlicing","timeSlicingConfig":{"interval":"long"}}`), `interval: Unsupported value: "long": supported values: "Default"`},
	"interval on MIG":     {config(MigDeviceConfigKind, `{"strategy":"TimeSlicing","timeSlicingConfig":{}}`), "sharing.timeSlicingConfig"},
	"interval with MPS":   {config(GpuConfigKind, `{"strategy":"MPS","timeSlicingConfig":{}}`), "sharing.timeSlicingConfig"},
	"limits without MPS":  {config(GpuConfigKind, `{"strategy":"TimeSlicing","mpsConfig":{}}`), "sharing.mpsConfig"},
	"percentage too high": {mps(`"defaultActiveThreadPercentage":101`), "defaultActiveThreadPercentage"},
	"percentage as text":  {mps(`"defaultActiveThreadPercentage":"50%"`), "defaultActiveThreadPercentage"},
	"bad quantity":        {mps(`"defaultPinnedDeviceMemoryLimit":"10GB"`), "defaultPinnedDeviceMemoryLimit"},
	"quantity in milli":   {mps(`"defaultPinnedDeviceMemoryLimit":"512m"`), "defaultPinnedDeviceMemoryLimit"},
	"endless quantity":    {mps(`"defaultPinnedDeviceMemoryLimit":"1e-999999999"`), "defaultPinnedDeviceMemoryLimit"},
	"bad device key":      {mps(`"defaultPerDevicePinnedMemoryLimit":{"first":"1Gi"}`), "defaultPerDevicePinnedMemoryLimit[first]"},
}

func TestDecodeNamesTheFieldAtFault(t *testing.T) {
	for name, test := range invalid {
		t.Run(name, func(t *testing.T) {
			_, err := Decode([]byte(test.raw), field.NewPath("parameters"))
			if err == nil || !strings.Contains(err.Error(), test.names) {
				t.Errorf("got %v, want an error with %q", err, test.names)
			}
		})
	}
}
