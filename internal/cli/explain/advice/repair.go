package advice

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

// repair corrects a request's mistakes, one after the other. It keeps corrections only if the request then
// fails at a later stage, or at the same one without an error.
func (ad *advisor) repair(req explain.ExactRequest, nodes []*explain.Node) (repaired explain.ExactRequest, causes []string) {
	const mostMistakes = 12
	var pending []string
	repaired, trace := req, ad.Trace(req, nodes)
	reached := progress(trace)
	for range mostMistakes {
		next, cause := ad.correct(req, trace, nodes)
		if cause == "" {
			break
		}
		req, pending, trace = next, append(pending, cause), ad.Trace(next, nodes)
		failure, _ := trace.FirstFailure()
		if now := progress(trace); now > reached || now == reached && (failure == nil || failure.Error == "") {
			repaired, causes, pending, reached = req, append(causes, pending...), nil, now
		}
	}
	return repaired, causes
}

// correct corrects one mistake at the stage where a request fails. It returns no cause if it finds none.
func (ad *advisor) correct(req explain.ExactRequest, trace *explain.Trace, nodes []*explain.Node) (explain.ExactRequest, string) {
	switch s, _ := trace.FirstFailure(); {
	case s == nil:
	case s.Kind == explain.ClassStep && ad.Classes[req.DeviceClassName] == nil:
		return ad.correctClassName(req)
	case s.Kind == explain.CapacityStep:
		return ad.correctAmounts(req, *s, nodes)
	case s.Kind != explain.ClauseStep:
	case s.Clause == nil:
		if m, found := syntaxMistake(explain.ExpressionsOf(req.Selectors)[s.Selector]); found {
			return withSelector(req, s.Selector, m.selector), m.cause
		}
	default:
		wrongValue := func(c celexpr.Clause) (mistake, bool) { return ad.valueMistake(c, s.In) }
		for _, find := range []func(celexpr.Clause) (mistake, bool){ad.variableMistake, ad.nameMistake, ad.typeMistake, wrongValue} {
			if m, found := find(*s.Clause); found {
				return withSelector(req, s.Selector, m.selector), m.cause
			}
		}
		return ad.correctForm(req, *s, nodes)
	}
	return req, ""
}

func (ad *advisor) correctClassName(req explain.ExactRequest) (explain.ExactRequest, string) {
	classes := map[string]string{}
	for name, class := range ad.Classes {
		resource := string(explain.ResourceOf(class))
		for _, alias := range []string{name, resource, strings.TrimPrefix(resource, "nvidia.com/"), strings.TrimSuffix(name, ".nvidia.com")} {
			// A class's own name outranks another's alias.
			if classes[alias] = name; ad.Classes[alias] != nil {
				classes[alias] = alias
			}
		}
	}
	nearest, found := spelling.Nearest(req.DeviceClassName, slices.Collect(maps.Keys(classes)))
	if !found {
		return req, ""
	}
	cause := fmt.Sprintf("There is no class %s: it is %s.", req.DeviceClassName, classes[nearest])
	req.DeviceClassName = classes[nearest]
	return req, cause
}

// correctForm corrects a clause that reads what only other types of device have, such as the profile of a
// whole GPU.
func (ad *advisor) correctForm(req explain.ExactRequest, s explain.Stage, nodes []*explain.Node) (explain.ExactRequest, string) {
	for _, path := range s.Clause.Paths() {
		k, _ := celexpr.KeyAt(path)
		if ad.KeyTypes[k] == "" {
			continue
		}
		having, _, _ := ad.Filter(s.In, "has("+k.String()+")")
		switch n := having.Count(); {
		case n == 0 || k.Name == "type" && s.Left == 0:
			if other, cause := ad.withClassThatHas(req, k.Name, nodes); cause != "" {
				if n > 0 {
					cause = fmt.Sprintf("The class %s already selects another type; this one is in %s.", req.DeviceClassName, other.DeviceClassName)
				}
				return other, cause
			}
		case n < s.In.Count() && s.Error != "":
			guarded := s.Clause.Replacing(s.Clause.Expr, fmt.Sprintf("has(%s) && (%s)", k, s.Text))
			return withSelector(req, s.Selector, guarded), fmt.Sprintf("Only some devices have %s, and reading it on another is an error.", k.Name)
		}
	}
	return req, ""
}

// withClassThatHas tries every class on a request whose own lacks an attribute or a capacity, and takes
// the one with which it gets furthest. It returns no cause if none is better than its own.
func (ad *advisor) withClassThatHas(req explain.ExactRequest, lacking string, nodes []*explain.Node) (best explain.ExactRequest, cause string) {
	own := req.DeviceClassName
	if own == "" {
		return req, ""
	}
	names := slices.SortedFunc(maps.Keys(ad.Classes), func(x, y string) int { return cmp.Or(cmp.Compare(preference(x), preference(y)), cmp.Compare(x, y)) })
	furthest := progress(ad.Trace(req, nodes))
	for _, req.DeviceClassName = range names {
		if reached := progress(ad.Trace(req, nodes)); reached > furthest {
			best, furthest = req, reached
			cause = fmt.Sprintf("The devices of class %s have no %s; those of %s do.", own, lacking, req.DeviceClassName)
		}
	}
	return best, cause
}

// preference puts the general classes first.
func preference(class string) int {
	general := []string{fleet.WholeClass, fleet.MIGClass, fleet.SharedClass}
	return slices.Index(append(general, class), class)
}

func (ad *advisor) correctAmounts(req explain.ExactRequest, s explain.Stage, nodes []*explain.Node) (explain.ExactRequest, string) {
	amounts, here := maps.Clone(explain.AmountsOf(req)), ad.KeysOf(s.In)
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		k := celexpr.Key{Field: celexpr.Capacity, Domain: ad.Driver, Name: string(name)}
		meant, found := ad.nearestKey(ad.KeyOf(celexpr.Capacity, name))
		switch {
		case here[k] != "":
		case ad.KeyTypes[k] != "":
			if other, cause := ad.withClassThatHas(req, k.Name, nodes); cause != "" {
				return other, cause
			}
		case found && meant.Field == celexpr.Capacity:
			amounts[resourceapi.QualifiedName(meant.Name)] = amounts[name]
			delete(amounts, name)
			return withAmounts(req, amounts), fmt.Sprintf("No device has the capacity %s: it is spelt %s.", name, meant.Name)
		}
	}
	return req, ""
}

// repairConstraints corrects the attributes that no device has.
func (ad *advisor) repairConstraints(cs explain.Claims) (repaired explain.Claims, causes []string) {
	for i, c := range cs {
		for j := range c.Constraints {
			name := *explain.ConstraintAttribute(&c.Constraints[j])
			meant, found := ad.nearestKey(ad.KeyOf(celexpr.Attributes, resourceapi.QualifiedName(name)))
			if right := resourceapi.FullyQualifiedName(meant.Domain + "/" + meant.Name); found && meant.Field == celexpr.Attributes && right != name {
				cs = cs.Edited(i, func(c *resourceapi.DeviceClaim) { *explain.ConstraintAttribute(&c.Constraints[j]) = right })
				causes = append(causes, fmt.Sprintf("No GPU has the attribute %s: it is %s.", name, right))
			}
		}
	}
	return cs, causes
}

// progress ranks how far a request gets. Failing later ranks higher, and so does failing without an error.
func progress(trace *explain.Trace) int {
	switch s, i := trace.FirstFailure(); {
	case s == nil:
		return math.MaxInt
	case s.Error != "":
		return 2 * i
	default:
		return 2*i + 1
	}
}
