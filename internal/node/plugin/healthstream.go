package plugin

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/dynamic-resource-allocation/kubeletplugin"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
)

// healthResend is within the 30 s after which the kubelet stops believing a report.
const healthResend = 20 * time.Second

// deviceHealth covers the devices on offer as well as those in use, so that a
// pod's status is right from its start.
func (v view) deviceHealth(offerings []supply.Offering, pool string) []kubeletplugin.DeviceHealth {
	var all []kubeletplugin.DeviceHealth
	for i, g := range v.gpus {
		devices := offerings[i].Available()
		for _, hold := range v.holdsOn(g.GPU.UUID) {
			if d := hold.Use().Device; !slices.Contains(devices, d) {
				devices = append(devices, d)
			}
		}
		for _, d := range devices {
			health := kubeletplugin.DeviceHealth{PoolName: pool, DeviceName: g.GPU.DeviceName(d), Health: kubeletplugin.HealthStatusHealthy}
			if i := slices.IndexFunc(g.troubles, func(t trouble) bool { return t.health != "" && t.Blocks(d) }); i >= 0 {
				health.Health, health.Message = g.troubles[i].health, g.troubles[i].message
			}
			if cause := g.Missing[d]; cause != nil && health.Health == kubeletplugin.HealthStatusHealthy {
				health.Health, health.Message = kubeletplugin.HealthStatusUnhealthy, "the device is gone: "+cause.Error()
			}
			all = append(all, health)
		}
	}
	// A GPU that was lost before the plugin started has no devices to taint.
	for _, claim := range v.claims {
		for _, hold := range claim.Holds {
			if v.vanished(hold.GPU) {
				all = append(all, kubeletplugin.DeviceHealth{
					PoolName: pool, DeviceName: hold.Device, Health: kubeletplugin.HealthStatusUnhealthy, Message: vanishedMessage,
				})
			}
		}
	}
	return all
}

// healthStream hands the latest health to each connection from the kubelet.
// The zero value is ready.
type healthStream struct {
	mu      sync.Mutex
	devices []kubeletplugin.DeviceHealth
	// outdated is closed when devices changes.
	outdated chan struct{}
}

func (s *healthStream) setHealth(devices []kubeletplugin.DeviceHealth) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.Equal(s.devices, devices) {
		return
	}
	if s.devices = devices; s.outdated != nil {
		close(s.outdated)
		s.outdated = nil
	}
}

func (s *healthStream) get() ([]kubeletplugin.DeviceHealth, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outdated == nil {
		s.outdated = make(chan struct{})
	}
	return slices.Clone(s.devices), s.outdated
}

// WatchHealthStatus reports at once, after each change, and at intervals.
func (s *healthStream) WatchHealthStatus(ctx context.Context, reports chan<- kubeletplugin.DeviceHealthReport) error {
	for ctx.Err() == nil {
		devices, outdated := s.get()
		now := time.Now()
		for i := range devices {
			devices[i].LastUpdated = now
		}
		select {
		case reports <- kubeletplugin.DeviceHealthReport{Devices: devices}:
		case <-ctx.Done():
		}
		select {
		case <-outdated:
		case <-time.After(healthResend):
		case <-ctx.Done():
		}
	}
	return nil
}
