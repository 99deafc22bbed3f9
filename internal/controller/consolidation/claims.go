package consolidation

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// claim is what a round keeps of a ResourceClaim.
type claim struct {
	// owner is empty for a claim that several pods have reserved.
	uid, owner types.UID
	devices    resourceapi.DeviceClaim
	allocated  bool
	// held are the driver's devices that others cannot have.
	held []resourceapi.DeviceRequestAllocationResult
}

type claims map[types.NamespacedName]*claim

func (s *cluster) readClaims(ctx context.Context) error {
	state := fleet.NewAllocated()
	err := paging.Each(ctx, s.api, &resourceapi.ResourceClaimList{}, func(object *resourceapi.ResourceClaim) error {
		c := &claim{uid: object.UID, devices: s.pools.Confine(object.Namespace, object.Spec.Devices, s.classes), allocated: object.Status.Allocation != nil}
		c.devices.Config = nil
		if owner := metav1.GetControllerOf(object); owner != nil && len(object.Status.ReservedFor) <= 1 {
			c.owner = owner.UID
		}
		c.held = fleet.HeldOf(s.driver, object)
		// A moved pod keeps the kind of device that it has.
		c.devices = fleet.AsAllocated(c.devices, c.held)
		fleet.Allocate(state, c.held...)
		s.claims[types.NamespacedName{Namespace: object.Namespace, Name: object.Name}] = c
		return nil
	})
	s.pools.SetAllocated(state)
	return err
}

// of returns a pod's claims, and whether those are all: one may be newer than the list.
func (c claims) of(pod *corev1.Pod) (found []*claim, complete bool) {
	names, complete := podstate.ClaimNames(pod)
	for _, name := range names {
		if known := c[types.NamespacedName{Namespace: pod.Namespace, Name: name}]; known != nil {
			found = append(found, known)
		}
	}
	return found, complete && len(found) == len(names)
}

// atLeastAsCapable narrows a bound pod's request to devices as capable as those that it
// holds. It returns nil if it cannot tell which those are.
func atLeastAsCapable(r *placement.Request, claims []*claim, machine *fleet.Machine) *placement.Request {
	narrowed := &placement.Request{Resources: r.Resources, Scope: r.Scope}
	for _, c := range claims {
		for _, request := range c.devices.Requests {
			var devices []string
			for _, result := range c.held {
				if resourceclaim.BaseRequestRef(result.Request) == request.Name {
					devices = append(devices, result.Device)
				}
			}
			had := machine.Capabilities(devices...)
			best := slices.IndexFunc(had, func(a fleet.Capability) bool {
				return !slices.ContainsFunc(had, func(b fleet.Capability) bool { return !a.Covers(b) })
			})
			if best < 0 || len(narrowed.Needs) == len(r.Needs) {
				return nil
			}
			narrowed.Needs = append(narrowed.Needs, fleet.AtLeast(r.Needs[len(narrowed.Needs)], had[best]))
		}
	}
	if len(narrowed.Needs) != len(r.Needs) || !narrowed.Tractable() {
		return nil
	}
	return narrowed
}

func (s *cluster) readClasses(ctx context.Context) error {
	err := paging.Each(ctx, s.api, &resourceapi.DeviceClassList{}, func(class *resourceapi.DeviceClass) error {
		s.classes[class.Name] = class
		return nil
	})
	s.extended = s.classes.Extended()
	return err
}
