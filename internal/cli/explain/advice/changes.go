package advice

import (
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

// withSelector replaces a request's selector, or removes it for an empty expression.
func withSelector(req explain.ExactRequest, index int, expression string) explain.ExactRequest {
	req.Selectors = slices.Clone(req.Selectors)
	if req.Selectors[index] = fleet.Selectors(expression)[0]; expression == "" {
		req.Selectors = slices.Delete(req.Selectors, index, index+1)
	}
	return req
}

func withAmounts(req explain.ExactRequest, amounts explain.Amounts) explain.ExactRequest {
	req.Capacity = &resourceapi.CapacityRequirements{Requests: amounts}
	return req
}

// changes lists the fields in which claims differ, so that a fix describes exactly what was checked.
func changes(before, after explain.Claims) []explain.Change {
	list := []explain.Change{}
	for at, was := range before.All() {
		now := after.At(at)
		add := func(differs bool, field, value string) {
			if differs {
				list = append(list, explain.Change{Claim: before[at.Claim].Name, Request: before.NameAt(at), Field: field, Value: value})
			}
		}
		if before[at.Claim].Extended {
			add(!equality.Semantic.DeepEqual(was, now), "resources.limits", fmt.Sprintf("{%s: %d}", after[at.Claim].Name, now.Count))
			continue
		}
		add(was.DeviceClassName != now.DeviceClassName, "deviceClassName", now.DeviceClassName)
		old, kept := explain.ExpressionsOf(was.Selectors), explain.ExpressionsOf(now.Selectors)
		for i, expression := range old {
			if len(old)-i > len(kept) && (len(kept) == 0 || kept[0] != expression) {
				add(true, fmt.Sprintf("selectors[%d]", i), "")
				continue
			}
			add(kept[0] != expression, fmt.Sprintf("selectors[%d].cel.expression", i), kept[0])
			kept = kept[1:]
		}
		add(was.Count != now.Count, "count", fmt.Sprint(now.Count))
		add(!equality.Semantic.DeepEqual(explain.AmountsOf(was), explain.AmountsOf(now)), "capacity.requests", explain.AmountsOf(now).String())
		for i := len(was.Tolerations); i < len(now.Tolerations); i++ {
			add(true, fmt.Sprintf("tolerations[%d]", i), fmt.Sprintf("{key: %s, operator: Exists}", now.Tolerations[i].Key))
		}
	}
	for i, c := range before {
		if !equality.Semantic.DeepEqual(c.Constraints, after[i].Constraints) {
			list = append(list, explain.Change{Claim: c.Name, Field: "constraints", Value: formatConstraints(after[i].Constraints)})
		}
	}
	return list
}

func formatConstraints(constraints []resourceapi.DeviceConstraint) string {
	var all []string
	for _, c := range constraints {
		text := formatConstraint(c)
		if len(c.Requests) > 0 {
			text += ", requests: [" + strings.Join(c.Requests, ", ") + "]"
		}
		all = append(all, "{"+text+"}")
	}
	return "[" + strings.Join(all, ", ") + "]"
}

func formatConstraint(c resourceapi.DeviceConstraint) string {
	if c.MatchAttribute != nil {
		return "matchAttribute: " + string(*c.MatchAttribute)
	}
	return "distinctAttribute: " + string(ptr.Deref(c.DistinctAttribute, ""))
}
