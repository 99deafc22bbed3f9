package explain

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// claim is one that is still to be allocated.
type claim struct {
	resourceapi.DeviceClaim
	// name is where its author would change it: a claim's, a template's or a resource's.
	name, namespace string
	// shared is set for a ResourceClaim, which is allocated once for all its pods.
	shared *resourceapi.ResourceClaim
	// extended is set if it stands for a container's resource.
	extended bool
}

// claims are those of one pod, which must fit on one node. They are never changed in place.
type claims []claim

// spot is the place of an ask among some claims.
type spot struct{ claim, request, alternative int }

func (cs claims) specs() (specs []resourceapi.DeviceClaim) {
	for _, c := range cs {
		specs = append(specs, c.DeviceClaim)
	}
	return specs
}

func (cs claims) asks() iter.Seq2[spot, ask] {
	return func(yield func(spot, ask) bool) {
		for i, c := range cs {
			for j, request := range c.Requests {
				for k, a := range fleet.AlternativesOf(request) {
					if !yield(spot{i, j, k}, a) {
						return
					}
				}
			}
		}
	}
}

func (cs claims) at(s spot) ask {
	return fleet.AlternativesOf(cs[s.claim].Requests[s.request])[s.alternative]
}

func (cs claims) nameAt(s spot) string {
	request := cs[s.claim].Requests[s.request]
	if request.Exactly != nil {
		return request.Name
	}
	return request.Name + "/" + request.FirstAvailable[s.alternative].Name
}

// edited returns the claims with a change to a copy of one.
func (cs claims) edited(index int, edit func(*resourceapi.DeviceClaim)) claims {
	cs = slices.Clone(cs)
	cs[index].DeviceClaim = *cs[index].DeepCopy()
	edit(&cs[index].DeviceClaim)
	return cs
}

func (cs claims) with(s spot, a ask) claims {
	return cs.edited(s.claim, func(c *resourceapi.DeviceClaim) {
		request := &c.Requests[s.request]
		if request.Exactly != nil {
			request.Exactly = &a
			return
		}
		sub := &request.FirstAvailable[s.alternative]
		sub.DeviceClassName, sub.Selectors, sub.Count, sub.Tolerations, sub.Capacity = a.DeviceClassName, a.Selectors, a.Count, a.Tolerations, a.Capacity
	})
}

// only returns a claim with just the request that a spot is in.
func (cs claims) only(s spot) claims {
	c := cs[s.claim]
	c.DeviceClaim = resourceapi.DeviceClaim{Requests: c.Requests[s.request : s.request+1]}
	return claims{c}
}

// withSelector replaces an ask's selector, or removes it for an empty expression.
func withSelector(a ask, index int, expression string) ask {
	a.Selectors = slices.Clone(a.Selectors)
	if a.Selectors[index] = fleet.Selectors(expression)[0]; expression == "" {
		a.Selectors = slices.Delete(a.Selectors, index, index+1)
	}
	return a
}

func withAmounts(a ask, amounts Amounts) ask {
	a.Capacity = &resourceapi.CapacityRequirements{Requests: amounts}
	return a
}

// changes derives what to tell the author from the very claims that were judged.
func changes(before, after claims) []Change {
	list := []Change{}
	for s, was := range before.asks() {
		now := after.at(s)
		add := func(differs bool, field, value string) {
			if differs {
				list = append(list, Change{Claim: before[s.claim].name, Request: before.nameAt(s), Field: field, Value: value})
			}
		}
		if before[s.claim].extended {
			add(!equality.Semantic.DeepEqual(was, now), "resources.limits", fmt.Sprintf("{%s: %d}", after[s.claim].name, now.Count))
			continue
		}
		add(was.DeviceClassName != now.DeviceClassName, "deviceClassName", now.DeviceClassName)
		old, kept := expressionsOf(was.Selectors), expressionsOf(now.Selectors)
		for i, expression := range old {
			if len(old)-i > len(kept) && (len(kept) == 0 || kept[0] != expression) {
				add(true, fmt.Sprintf("selectors[%d]", i), "")
				continue
			}
			add(kept[0] != expression, fmt.Sprintf("selectors[%d].cel.expression", i), kept[0])
			kept = kept[1:]
		}
		add(was.Count != now.Count, "count", fmt.Sprint(now.Count))
		add(!equality.Semantic.DeepEqual(amountsOf(was), amountsOf(now)), "capacity.requests", amountsOf(now).String())
		for i := len(was.Tolerations); i < len(now.Tolerations); i++ {
			add(true, fmt.Sprintf("tolerations[%d]", i), fmt.Sprintf("{key: %s, operator: Exists}", now.Tolerations[i].Key))
		}
	}
	for i, c := range before {
		if !equality.Semantic.DeepEqual(c.Constraints, after[i].Constraints) {
			list = append(list, Change{Claim: c.name, Field: "constraints", Value: spellConstraints(after[i].Constraints)})
		}
	}
	return list
}

func spellConstraints(constraints []resourceapi.DeviceConstraint) string {
	var all []string
	for _, c := range constraints {
		text := spellConstraint(c)
		if len(c.Requests) > 0 {
			text += ", requests: [" + strings.Join(c.Requests, ", ") + "]"
		}
		all = append(all, "{"+text+"}")
	}
	return "[" + strings.Join(all, ", ") + "]"
}

func spellConstraint(c resourceapi.DeviceConstraint) string {
	if c.MatchAttribute != nil {
		return "matchAttribute: " + string(*c.MatchAttribute)
	}
	return "distinctAttribute: " + string(ptr.Deref(c.DistinctAttribute, ""))
}

// resourceOf is the name by which a container asks for a class's devices.
func resourceOf(class *resourceapi.DeviceClass) corev1.ResourceName {
	return corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, resourceapi.ResourceDeviceClassPrefix+class.Name))
}
