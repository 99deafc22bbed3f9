package explain

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

// malformed knows the common faults for which the API server refuses a claim. Its own
// validation is in k8s.io/kubernetes, which cannot be imported.
func malformed(c resourceapi.DeviceClaim) string {
	if len(c.Requests) > resourceapi.DeviceRequestsMaxSize {
		return fmt.Sprintf("it has more than %d requests", resourceapi.DeviceRequestsMaxSize)
	}
	var names []string
	for _, request := range c.Requests {
		own := []string{request.Name}
		for _, sub := range request.FirstAvailable {
			own = append(own, request.Name+"/"+sub.Name)
		}
		for _, name := range own {
			if slices.Contains(names, name) || len(validation.IsDNS1123Label(name[strings.LastIndex(name, "/")+1:])) > 0 {
				return fmt.Sprintf("request %q needs a name of its own, of lower-case letters, digits and -", name)
			}
			names = append(names, name)
		}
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
	var named []string
	for _, config := range c.Config {
		named = append(named, config.Requests...)
	}
	for _, constraint := range c.Constraints {
		named = append(named, constraint.Requests...)
		if (constraint.MatchAttribute == nil) == (constraint.DistinctAttribute == nil) {
			return "each constraint needs either matchAttribute or distinctAttribute"
		}
	}
	for _, name := range named {
		if !slices.Contains(names, name) {
			return fmt.Sprintf("a constraint or config names the request %s, which it lacks%s", name, spelling.Hint(name, names))
		}
	}
	return ""
}

// malformedPod does the same for the way in which a pod's containers ask for devices.
func malformedPod(pod *corev1.PodSpec) string {
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, used := range c.Resources.Claims {
			if !slices.ContainsFunc(pod.ResourceClaims, func(entry corev1.PodResourceClaim) bool { return entry.Name == used.Name }) {
				return fmt.Sprintf("container %s uses the claim %s, which is not among the pod's resourceClaims", c.Name, used.Name)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Requests)) {
			switch amount := c.Resources.Requests[name]; {
			case !strings.Contains(string(name), "/") || strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix):
			case amount.Sign() < 0 || amount.MilliValue()%1000 != 0:
				return fmt.Sprintf("%s must be a whole number; for a part of a GPU, claim the class %s or %s", name, fleet.MIGClass, fleet.SharedClass)
			case !amount.Equal(c.Resources.Limits[name]):
				return fmt.Sprintf("container %s needs as much %s under limits as under requests", c.Name, name)
			}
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
