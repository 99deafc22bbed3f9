package explain

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// malformed says what the API server would refuse in a claim's shape, as far as
// that would upset the allocator.
func malformed(c resourceapi.DeviceClaim) string {
	if len(c.Requests) > resourceapi.DeviceRequestsMaxSize {
		return fmt.Sprintf("it has more than %d requests", resourceapi.DeviceRequestsMaxSize)
	}
	for _, request := range c.Requests {
		if (request.Exactly == nil) == (len(request.FirstAvailable) == 0) || len(request.FirstAvailable) > resourceapi.FirstAvailableDeviceRequestMaxSize {
			return fmt.Sprintf("request %s needs either exactly, or firstAvailable with 1 to %d entries", request.Name, resourceapi.FirstAvailableDeviceRequestMaxSize)
		}
	}
	cs := claims{{DeviceClaim: c}}
	for s, a := range cs.asks() {
		switch all := a.AllocationMode == resourceapi.DeviceAllocationModeAll; {
		case a.DeviceClassName == "":
			return fmt.Sprintf("request %s needs a deviceClassName", cs.nameAt(s))
		case !all && a.AllocationMode != resourceapi.DeviceAllocationModeExactCount:
			return fmt.Sprintf("request %s needs the allocationMode ExactCount or All", cs.nameAt(s))
		case all != (a.Count == 0) || a.Count < 0:
			return fmt.Sprintf("request %s needs either a count above 0 or allocationMode All", cs.nameAt(s))
		case len(a.Selectors) > resourceapi.DeviceSelectorsMaxSize || slices.Contains(expressionsOf(a.Selectors), ""):
			return fmt.Sprintf("request %s may have %d selectors, and each needs a cel.expression", cs.nameAt(s), resourceapi.DeviceSelectorsMaxSize)
		}
	}
	for _, constraint := range c.Constraints {
		if (constraint.MatchAttribute == nil) == (constraint.DistinctAttribute == nil) {
			return "each constraint needs either matchAttribute or distinctAttribute"
		}
	}
	return ""
}

// unusable says why no allocator would try some claims.
func (w *World) unusable(cs claims) string {
	for s, a := range cs.asks() {
		class := w.Classes[a.DeviceClassName]
		if class == nil {
			return "there is no DeviceClass " + a.DeviceClassName
		}
		for _, expression := range expressionsOf(slices.Concat(class.Spec.Selectors, a.Selectors)) {
			if err := w.compile(expression).refused; err != nil {
				return fmt.Sprintf("the API server would refuse a selector of request %s", cs.nameAt(s))
			}
		}
	}
	for _, c := range cs {
		var least int64
		for _, request := range c.Requests {
			least += min(slices.MinFunc(fleet.AlternativesOf(request), func(a, b ask) int { return cmp.Compare(a.Count, b.Count) }).Count, math.MaxInt32)
		}
		if least > resourceapi.AllocationResultsMaxSize {
			return fmt.Sprintf("a claim can have at most %d devices", resourceapi.AllocationResultsMaxSize)
		}
		for _, constraint := range c.Constraints {
			if !strings.Contains(string(*attributeOf(&constraint)), "/") {
				return "the API server would refuse a constraint whose attribute has no domain"
			}
		}
	}
	return ""
}

func attributeOf(c *resourceapi.DeviceConstraint) *resourceapi.FullyQualifiedName {
	if c.MatchAttribute != nil {
		return c.MatchAttribute
	}
	return c.DistinctAttribute
}
