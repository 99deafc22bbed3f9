package e2e

import (
	"fmt"
	"maps"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/utils/ptr"
)

// slices waits until every pool is whole. A plugin rewrites its slices one by one,
// and meanwhile a device that moves between two of them is in neither, or in both.
func (e *env) slices() []resourceapi.ResourceSlice {
	e.t.Helper()
	return e.wholePools(fields.Set{resourceapi.ResourceSliceSelectorDriver: driver})
}

// slicesOf waits only for one node's pool.
func (e *env) slicesOf(node string) []resourceapi.ResourceSlice {
	e.t.Helper()
	return e.wholePools(fields.Set{resourceapi.ResourceSliceSelectorDriver: driver, resourceapi.ResourceSliceSelectorNodeName: node})
}

func (e *env) wholePools(selector fields.Set) (all []resourceapi.ResourceSlice) {
	e.t.Helper()
	e.eventually(func() error {
		list, err := e.Client.ResourceV1().ResourceSlices().List(e.ctx(), metav1.ListOptions{FieldSelector: selector.String()})
		e.must(err)
		all = list.Items
		found := map[resourceapi.ResourcePool]int64{}
		for _, slice := range all {
			found[slice.Spec.Pool]++
		}
		for pool, count := range found {
			if count != pool.ResourceSliceCount {
				return fmt.Errorf("the slices of %s are not a whole pool: %v", pool.Name, found)
			}
		}
		return nil
	})
	return all
}

// devices returns a node's published devices by name.
func (e *env) devices(node string) map[string]resourceapi.Device {
	e.t.Helper()
	devices := map[string]resourceapi.Device{}
	for _, slice := range e.slicesOf(node) {
		for _, device := range slice.Spec.Devices {
			devices[device.Name] = device
		}
	}
	return devices
}

// offer describes the published devices, in the order in which the scheduler tries them.
func (e *env) offer() (lines []string) {
	e.t.Helper()
	for _, node := range e.Nodes {
		for _, slice := range e.slicesOf(node.Name) {
			for _, device := range slice.Spec.Devices {
				line := fmt.Sprint(node.Name, "/", device.Name, device.BindingConditions)
				for _, taint := range device.Taints {
					line += " " + taint.Key
				}
				for _, term := range []resourceapi.QualifiedName{"mpsTenant", "timeSliceInterval"} {
					line += " " + ptr.Deref(device.Attributes[term].StringValue, "")
				}
				lines = append(lines, line)
			}
		}
	}
	return lines
}

// awaitFullOffer returns the offer once it has no taints, and MPS shares on each node.
// A plugin is ready before kerf-mps is, and offers none until then.
func (e *env) awaitFullOffer() []string {
	e.t.Helper()
	for _, node := range e.Nodes {
		e.eventually(func() error {
			devices := slices.Collect(maps.Values(e.devices(node.Name)))
			if i := slices.IndexFunc(devices, func(d resourceapi.Device) bool { return len(d.Taints) > 0 }); i >= 0 {
				return fmt.Errorf("%s of %s has the taints %v", devices[i].Name, node.Name, devices[i].Taints)
			}
			if !slices.ContainsFunc(devices, func(d resourceapi.Device) bool { return *d.Attributes["type"].StringValue == "mps" }) {
				return fmt.Errorf("%s offers no MPS share", node.Name)
			}
			return nil
		})
	}
	return e.offer()
}

// device waits for one that a pod holds, since a kubelet that starts deletes all slices.
func (e *env) device(node, name string) (device resourceapi.Device) {
	e.t.Helper()
	e.eventually(func() error {
		var published bool
		if device, published = e.devices(node)[name]; !published {
			return fmt.Errorf("%s does not publish %s", node, name)
		}
		return nil
	})
	return device
}
