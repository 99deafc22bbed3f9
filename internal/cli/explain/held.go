package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// faults are the taints that mean harm to a device's present users too.
var faults = map[string]string{
	gpu.LostTaint:         "is lost: the driver cannot reach its GPU",
	gpu.XIDTaint:          "has had a fault",
	gpu.RecoveryTaint:     "needs recovery",
	gpu.UnresponsiveTaint: "does not answer",
	gpu.UnusableTaint:     "lacks a part of its driver",
	gpu.FabricTaint:       "has not joined the NVSwitch fabric",
}

// checkHeld looks at the state of the devices that an object has.
func (cl *Cluster) checkHeld(d *Demand) error {
	decoded := map[string][]*resourceapi.ResourceSlice{}
	for _, c := range d.heldClaims {
		for _, result := range c.Status.Allocation.Devices.Results {
			if result.Driver != cl.Driver {
				d.addUnchecked("the state of its devices of " + result.Driver)
				continue
			}
			if decoded[result.Pool] == nil {
				onNode, err := cl.Slices(result.Pool)
				if err != nil {
					return err
				}
				decoded[result.Pool] = append(onNode, cl.nodelessSlices...)
			}
			cl.noteDrainOf(d, result)
			checkDevice(d, result, deviceIn(decoded[result.Pool], result))
		}
	}
	return nil
}

func deviceIn(all []*resourceapi.ResourceSlice, result resourceapi.DeviceRequestAllocationResult) *resourceapi.Device {
	for _, slice := range all {
		i := slices.IndexFunc(slice.Spec.Devices, func(d resourceapi.Device) bool { return d.Name == result.Device })
		if i >= 0 && slice.Spec.Driver == result.Driver && slice.Spec.Pool.Name == result.Pool {
			return &slice.Spec.Devices[i]
		}
	}
	return nil
}

func checkDevice(d *Demand, result resourceapi.DeviceRequestAllocationResult, device *resourceapi.Device) {
	if device == nil {
		d.fail(fmt.Sprintf("%s no longer publishes its device %s: the GPU is gone, or the plugin is not running. kerf doctor may say which.", result.Pool, result.Device))
		return
	}
	for _, taint := range device.Taints {
		spelt := taint.Key
		if taint.Value != "" {
			spelt += "=" + taint.Value
		}
		switch fault := faults[taint.Key]; {
		case fault != "":
			d.fail(fmt.Sprintf("Its device %s %s (taint %s). The claim keeps it; kerf explain -f says whether a new claim would get another.", device.Name, fault, spelt))
		case gpu.IsFault(taint.Key) && d.Pod != nil && d.Pod.Status.Phase == corev1.PodPending:
			d.fail(fmt.Sprintf("Its device %s may not be prepared while it has the taint %s. The Events of the node %s give the cause.", device.Name, spelt, result.Pool))
		case taint.Effect != resourceapi.DeviceTaintEffectNone:
			d.Notes = append(d.Notes, fmt.Sprintf("Its device %s has the taint %s:%s.", device.Name, spelt, taint.Effect))
		}
	}
}

// deviceName turns the kubelet's name for a device, which is the plugin's CDI name, into that in the claim.
func (cl *Cluster) deviceName(d *Demand, id corev1.ResourceID) string {
	for _, c := range d.heldClaims {
		index := 0
		for _, result := range c.Status.Allocation.Devices.Results {
			if result.Driver != cl.Driver {
				continue
			}
			if string(id) == fmt.Sprintf("%s/claim=%s-%d", cl.Driver, c.UID, index) {
				return result.Device
			}
			index++
		}
	}
	return string(id)
}
