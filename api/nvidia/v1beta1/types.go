// Package v1beta1 holds the opaque device configs of NVIDIA's DRA driver,
// resource.nvidia.com/v1beta1, which Kerf accepts unchanged.
package v1beta1

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// APIVersion is the apiVersion of every config.
const APIVersion = "resource.nvidia.com/v1beta1"

// The kinds of config.
const (
	// GpuConfigKind configures devices that span a GPU.
	GpuConfigKind = "GpuConfig"
	// MigDeviceConfigKind configures partitions.
	MigDeviceConfigKind = "MigDeviceConfig"
)

// Config is a GpuConfig or a MigDeviceConfig.
type Config struct {
	metav1.TypeMeta `json:",inline"`

	Sharing *Sharing `json:"sharing,omitempty"`
}

// WantsMPS says whether the strategy is MPS.
func (c Config) WantsMPS() bool { return c.Sharing != nil && c.Sharing.Strategy == MPS }

// MPSConfig is empty if the config has none.
func (c Config) MPSConfig() MPSConfig {
	return ptr.Deref(ptr.Deref(c.Sharing, Sharing{}).MPSConfig, MPSConfig{})
}

// Interval is empty if the config names none.
func (c Config) Interval() Interval {
	return ptr.Deref(ptr.Deref(c.Sharing, Sharing{}).TimeSlicingConfig, TimeSlicingConfig{}).Interval
}

// Sharing says how the processes that use a device take turns.
type Sharing struct {
	Strategy Strategy `json:"strategy"`
	// TimeSlicingConfig is for a GpuConfig only.
	TimeSlicingConfig *TimeSlicingConfig `json:"timeSlicingConfig,omitempty"`
	MPSConfig         *MPSConfig         `json:"mpsConfig,omitempty"`
}

// Strategy is a way of sharing.
type Strategy string

// The strategies.
const (
	TimeSlicing Strategy = "TimeSlicing"
	MPS         Strategy = "MPS"
)

// TimeSlicingConfig tunes the strategy TimeSlicing.
type TimeSlicingConfig struct {
	// Interval is left as it is on the GPU when empty.
	Interval Interval `json:"interval,omitempty"`
}

// Interval is the length of a time slice.
type Interval string

// The intervals.
const (
	DefaultInterval Interval = "Default"
	ShortInterval   Interval = "Short"
	MediumInterval  Interval = "Medium"
	LongInterval    Interval = "Long"
)

// MPSConfig tunes the strategy MPS.
type MPSConfig struct {
	// DefaultActiveThreadPercentage limits each process, from 0 to 100.
	DefaultActiveThreadPercentage *int `json:"defaultActiveThreadPercentage,omitempty"`
	// DefaultPinnedDeviceMemoryLimit limits each process on each device.
	DefaultPinnedDeviceMemoryLimit *MemoryLimit `json:"defaultPinnedDeviceMemoryLimit,omitempty"`
	// DefaultPerDevicePinnedMemoryLimit overrides that limit for single devices.
	DefaultPerDevicePinnedMemoryLimit map[DeviceKey]MemoryLimit `json:"defaultPerDevicePinnedMemoryLimit,omitempty"`
	// MultiUser lets processes with different user IDs run side by side.
	MultiUser bool `json:"multiUser,omitempty"`
}

// DeviceKey is a device's UUID, or its index among the devices that the config applies to.
type DeviceKey string

// MemoryLimit is a quantity. It is parsed after decoding, because the error of
// a resource.Quantity would not name its field.
type MemoryLimit string

// UnmarshalJSON accepts a bare number as well as a string.
func (m *MemoryLimit) UnmarshalJSON(data []byte) error {
	*m = MemoryLimit(strings.Trim(string(data), `"`))
	return nil
}

// Quantity parses the limit.
func (m MemoryLimit) Quantity() (resource.Quantity, error) {
	return resource.ParseQuantity(string(m))
}
