package explain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// whyClaimInvalid knows the common faults for which the API server refuses a claim. Its own
// validation is in k8s.io/kubernetes, which cannot be imported.
func whyClaimInvalid(c resourceapi.DeviceClaim) string {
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
	cs := Claims{{DeviceClaim: c}}
	for at, req := range cs.All() {
		switch all := req.AllocationMode == resourceapi.DeviceAllocationModeAll; {
		case req.DeviceClassName == "":
			return fmt.Sprintf("request %s needs a deviceClassName", cs.NameAt(at))
		case !all && req.AllocationMode != resourceapi.DeviceAllocationModeExactCount:
			return fmt.Sprintf("request %s needs the allocationMode ExactCount or All", cs.NameAt(at))
		case all != (req.Count == 0) || req.Count < 0:
			return fmt.Sprintf("request %s needs either a count above 0 or allocationMode All", cs.NameAt(at))
		case len(req.Selectors) > resourceapi.DeviceSelectorsMaxSize || slices.Contains(ExpressionsOf(req.Selectors), ""):
			return fmt.Sprintf("request %s may have %d selectors, and each needs a cel.expression", cs.NameAt(at), resourceapi.DeviceSelectorsMaxSize)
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

// whyPodInvalid does the same for the way in which a pod's containers ask for devices.
func whyPodInvalid(pod *corev1.PodSpec) string {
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

// whyUnallocatable says why no allocator would try some claims.
func (cl *Cluster) whyUnallocatable(cs Claims) string {
	for at, req := range cs.All() {
		class := cl.Classes[req.DeviceClassName]
		if class == nil {
			return "there is no DeviceClass " + req.DeviceClassName
		}
		for _, expression := range ExpressionsOf(slices.Concat(class.Spec.Selectors, req.Selectors)) {
			if cl.CompileError(expression) != nil {
				return fmt.Sprintf("the API server would refuse a selector of request %s", cs.NameAt(at))
			}
		}
	}
	for _, c := range cs {
		var least int64
		for _, request := range c.Requests {
			least += min(slices.MinFunc(fleet.AlternativesOf(request), func(a, b ExactRequest) int { return cmp.Compare(a.Count, b.Count) }).Count, math.MaxInt32)
		}
		if least > resourceapi.AllocationResultsMaxSize {
			return fmt.Sprintf("a claim can have at most %d devices", resourceapi.AllocationResultsMaxSize)
		}
		for _, constraint := range c.Constraints {
			if !strings.Contains(string(*ConstraintAttribute(&constraint)), "/") {
				return "the API server would refuse a constraint whose attribute has no domain"
			}
		}
	}
	return ""
}

// ConstraintAttribute points to the attribute that a constraint matches or keeps distinct.
func ConstraintAttribute(c *resourceapi.DeviceConstraint) *resourceapi.FullyQualifiedName {
	return cmp.Or(c.MatchAttribute, c.DistinctAttribute)
}

// tooCostly says whether kerf-scheduler would refuse to evaluate the selectors.
// Those that the API server would refuse are left to the trace, which says why.
func (cl *Cluster) tooCostly(ctx context.Context, cs Claims) bool {
	cl.fleet.GiveUp = func() bool { return ctx.Err() != nil }
	defer func() { cl.fleet.GiveUp = nil }()
	if !errors.Is(cl.fleet.Vet(cs.specs(), cl.Classes), fleet.TooCostly) {
		return false
	}
	for _, req := range cs.All() {
		for _, expression := range ExpressionsOf(req.Selectors) {
			if cl.CompileError(expression) != nil {
				return false
			}
		}
	}
	return true
}

// Refusals lists what Kerf's admission or its plugin would say to some claims.
func (cl *Cluster) Refusals(cs Claims) (refusals []string) {
	add := func(what string, err error) {
		if text := fmt.Sprintf("Kerf refuses %s: %v", what, err); err != nil && !slices.Contains(refusals, text) {
			refusals = append(refusals, text)
		}
	}
	for _, c := range cs {
		add(c.Name, rules.CheckClaim(cl.Driver, cl.formOfClass, c.DeviceClaim, field.NewPath("devices")))
	}
	for _, req := range cs.All() {
		if class := cl.Classes[req.DeviceClassName]; class != nil {
			add("the class "+class.Name, rules.CheckClass(cl.Driver, class.Spec, field.NewPath("spec")))
		}
	}
	return refusals
}

// formOfClass knows what admission does of a class, and also what its devices show.
func (cl *Cluster) formOfClass(class string) (gpu.Form, bool) {
	form, ours := rules.LookupIn(cl.Driver, cl.Classes)(class)
	if form != "" || cl.Classes[class] == nil {
		return form, ours
	}
	if forms := cl.ValuesOf(cl.Trace(ExactRequest{DeviceClassName: class}, cl.AllNodes).Selected, cl.AttributeKey("type")); len(forms) == 1 {
		return gpu.Form(forms[0]), true
	}
	return "", ours
}

// checkPinned says why a pod that names its node gets no devices there.
func (cl *Cluster) checkPinned(d *Demand, node string) error {
	if len(d.Pending) > 0 {
		return rules.Unscheduled(node, d.Pending[0].Name)
	}
	for _, held := range d.heldClaims {
		if err := rules.CheckPinned(cl.Driver, node, held); err != nil {
			return err
		}
	}
	return nil
}
