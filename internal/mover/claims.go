package mover

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
)

// claim is what a round keeps of a ResourceClaim.
type claim struct {
	uid, owner types.UID
	devices    resourceapi.DeviceClaim
	allocated  bool
	// held are the driver's devices that others cannot have.
	held []resourceapi.DeviceRequestAllocationResult
}

type claims map[types.NamespacedName]*claim

func (s *survey) readClaims(ctx context.Context) error {
	state := &structured.AllocatedState{AllocatedDevices: sets.New[structured.DeviceID](), AggregatedCapacity: structured.NewConsumedCapacityCollection()}
	err := each(ctx, s.api, &resourceapi.ResourceClaimList{}, func(object *resourceapi.ResourceClaim) error {
		c := &claim{uid: object.UID, devices: object.Spec.Devices, allocated: object.Status.Allocation != nil}
		c.devices.Config = nil
		if owner := metav1.GetControllerOf(object); owner != nil && len(object.Status.ReservedFor) <= 1 {
			c.owner = owner.UID
		}
		for _, result := range ptr.Deref(object.Status.Allocation, resourceapi.AllocationResult{}).Devices.Results {
			if result.Driver != s.driver || ptr.Deref(result.AdminAccess, false) {
				continue
			}
			c.held = append(c.held, result)
			if id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device); result.ShareID == nil {
				state.AllocatedDevices.Insert(id)
			} else {
				state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
			}
		}
		s.claims[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = c
		return nil
	})
	s.pools.SetAllocated(state)
	return err
}

// of returns a pod's claims, and whether those are all: one may be newer than the list.
func (c claims) of(pod *corev1.Pod) (found []*claim, complete bool) {
	var names []string
	complete = true
	for _, podClaim := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &podClaim)
		if complete = complete && err == nil; name != nil {
			names = append(names, *name)
		}
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		names = append(names, extended.ResourceClaimName)
	}
	for _, name := range names {
		if known := c[types.NamespacedName{Namespace: pod.Namespace, Name: name}]; known != nil {
			found = append(found, known)
		}
	}
	return found, complete && len(found) == len(names)
}

// classes is the DeviceClasses by name.
type classes map[string]*resourceapi.DeviceClass

func (s *survey) readClasses(ctx context.Context) error {
	return each(ctx, s.api, &resourceapi.DeviceClassList{}, func(class *resourceapi.DeviceClass) error {
		s.classes[class.Name] = class
		s.extended[corev1.ResourceName(resourceapi.ResourceDeviceClassPrefix+class.Name)] = class
		if name := class.Spec.ExtendedResourceName; name != nil {
			// Of two classes with one name, the scheduler takes the newer.
			if other := s.extended[corev1.ResourceName(*name)]; other == nil || other.CreationTimestamp.Before(&class.CreationTimestamp) {
				s.extended[corev1.ResourceName(*name)] = class
			}
		}
		return nil
	})
}

func (c classes) List() ([]*resourceapi.DeviceClass, error) {
	return slices.Collect(maps.Values(c)), nil
}

func (c classes) Get(name string) (*resourceapi.DeviceClass, error) {
	if c[name] == nil {
		return nil, fmt.Errorf("there is no DeviceClass %s", name)
	}
	return c[name], nil
}
