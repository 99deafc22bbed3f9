package explain

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// Claim is the spec of a claim that is still to be allocated.
type Claim struct {
	resourceapi.DeviceClaim
	// Name is where its author would change it: a claim's, a template's or a resource's.
	Name, namespace string
	// shared is set for a ResourceClaim, which is allocated once for all its pods.
	shared *resourceapi.ResourceClaim
	// Extended is set if it stands for a container's resource.
	Extended bool
	// sized is set if Kerf made it from a pod's size.
	sized bool
}

// Claims are those of one pod, which must fit on one node. They are never changed in place.
type Claims []Claim

// RequestIndex says where a request, or an alternative of one, is among some claims.
type RequestIndex struct{ Claim, Request, alternative int }

func (cs Claims) specs() (specs []resourceapi.DeviceClaim) {
	for _, c := range cs {
		specs = append(specs, c.DeviceClaim)
	}
	return specs
}

// All yields each request that has no alternatives, and each alternative of the others.
func (cs Claims) All() iter.Seq2[RequestIndex, ExactRequest] {
	return func(yield func(RequestIndex, ExactRequest) bool) {
		for i, c := range cs {
			for j, request := range c.Requests {
				for k, a := range fleet.AlternativesOf(request) {
					if !yield(RequestIndex{i, j, k}, a) {
						return
					}
				}
			}
		}
	}
}

// At returns a request or an alternative.
func (cs Claims) At(at RequestIndex) ExactRequest {
	return fleet.AlternativesOf(cs[at.Claim].Requests[at.Request])[at.alternative]
}

// NameAt returns a request's name as constraints write it: request or request/alternative.
func (cs Claims) NameAt(at RequestIndex) string {
	request := cs[at.Claim].Requests[at.Request]
	if request.Exactly != nil {
		return request.Name
	}
	return request.Name + "/" + request.FirstAvailable[at.alternative].Name
}

// Edited returns the claims with a change to a copy of one.
func (cs Claims) Edited(index int, edit func(*resourceapi.DeviceClaim)) Claims {
	cs = slices.Clone(cs)
	cs[index].DeviceClaim = *cs[index].DeepCopy()
	edit(&cs[index].DeviceClaim)
	return cs
}

// With returns a copy of the claims in which a request or an alternative is replaced.
func (cs Claims) With(at RequestIndex, req ExactRequest) Claims {
	return cs.Edited(at.Claim, func(c *resourceapi.DeviceClaim) {
		request := &c.Requests[at.Request]
		if request.Exactly != nil {
			request.Exactly = &req
			return
		}
		sub := &request.FirstAvailable[at.alternative]
		sub.DeviceClassName, sub.Selectors, sub.Count, sub.Tolerations, sub.Capacity = req.DeviceClassName, req.Selectors, req.Count, req.Tolerations, req.Capacity
	})
}

// Only returns one claim that has just that request, with all its alternatives.
func (cs Claims) Only(at RequestIndex) Claims {
	c := cs[at.Claim]
	c.DeviceClaim = resourceapi.DeviceClaim{Requests: c.Requests[at.Request : at.Request+1]}
	return Claims{c}
}

// ResourceOf is the name by which a container asks for a class's devices.
func ResourceOf(class *resourceapi.DeviceClass) corev1.ResourceName {
	return corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, resourceapi.ResourceDeviceClassPrefix+class.Name))
}
