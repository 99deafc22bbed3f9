package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

// repair corrects an ask's slips, one after the other. It keeps only
// corrections that take the ask further, or at least end in no error.
func (w *World) repair(a ask, nodes []*node) (repaired ask, causes []string) {
	const mostSlips = 12
	var pending []string
	repaired, f := a, w.sift(a, nodes)
	reached := f.progress()
	for range mostSlips {
		next, cause := w.correct(a, f, nodes)
		if cause == "" {
			break
		}
		a, pending, f = next, append(pending, cause), w.sift(next, nodes)
		if now := f.progress(); now > reached || now == reached && f.errorless() {
			repaired, causes, pending, reached = a, append(causes, pending...), nil, now
		}
	}
	return repaired, causes
}

// correct returns no cause if it knows of no slip where the funnel is stuck.
func (w *World) correct(a ask, f *funnel, nodes []*node) (ask, string) {
	i, stuck := f.stuck()
	if !stuck {
		return a, ""
	}
	switch s := f.stages[i]; {
	case s.Kind == ClassStep && w.Classes[a.DeviceClassName] == nil:
		return w.correctClassName(a)
	case s.Kind == CapacityStep:
		return w.correctAmounts(a, s, nodes)
	case s.Kind != ClauseStep:
	case s.clause == nil:
		if slip, found := syntaxSlip(expressionsOf(a.Selectors)[s.selector]); found {
			return withSelector(a, s.selector, slip.selector), slip.cause
		}
	default:
		valueSlip := func(c clause) (slip, bool) { return w.valueSlip(c, s.in) }
		for _, find := range []func(clause) (slip, bool){w.bareSlip, w.nameSlip, w.typeSlip, valueSlip} {
			if slip, found := find(*s.clause); found {
				return withSelector(a, s.selector, slip.selector), slip.cause
			}
		}
		return w.correctForm(a, s, nodes)
	}
	return a, ""
}

func (w *World) correctClassName(a ask) (ask, string) {
	classes := map[string]string{}
	for name, class := range w.Classes {
		resource := string(resourceOf(class))
		for _, alias := range []string{name, resource, strings.TrimPrefix(resource, "nvidia.com/"), strings.TrimSuffix(name, ".nvidia.com")} {
			// A class's own name outranks another's alias.
			if classes[alias] = name; w.Classes[alias] != nil {
				classes[alias] = alias
			}
		}
	}
	nearest, found := spelling.Nearest(a.DeviceClassName, slices.Collect(maps.Keys(classes)))
	if !found {
		return a, ""
	}
	cause := fmt.Sprintf("There is no class %s: it is %s.", a.DeviceClassName, classes[nearest])
	a.DeviceClassName = classes[nearest]
	return a, cause
}

// correctForm deals with a clause that is about other forms of GPU than those that reach it.
func (w *World) correctForm(a ask, s stage, nodes []*node) (ask, string) {
	for _, path := range s.clause.paths() {
		k, _ := keyAt(path)
		if w.vocabulary[k] == "" {
			continue
		}
		having, _, _ := w.filter(s.in, "has("+k.String()+")")
		switch n := having.count(); {
		case n == 0 || k.name == "type" && s.Left == 0:
			if class := w.classFor(a, nodes); class != "" {
				cause := fmt.Sprintf("The devices of class %s have no %s; those of %s do.", a.DeviceClassName, k.name, class)
				if n > 0 {
					cause = fmt.Sprintf("The class %s already selects another type; this one is in %s.", a.DeviceClassName, class)
				}
				a.DeviceClassName = class
				return a, cause
			}
		case n < s.in.count() && s.Error != "":
			guarded := s.clause.replacing(s.clause.Expr, fmt.Sprintf("has(%s) && (%s)", k, s.Text))
			return withSelector(a, s.selector, guarded), fmt.Sprintf("Only some devices have %s, and reading it on another is an error.", k.name)
		}
	}
	return a, ""
}

// classFor finds the class with which an ask gets furthest, if that is further than with its own.
func (w *World) classFor(a ask, nodes []*node) (best string) {
	if a.DeviceClassName == "" {
		return ""
	}
	names := slices.SortedFunc(maps.Keys(w.Classes), func(x, y string) int { return cmp.Or(cmp.Compare(preference(x), preference(y)), cmp.Compare(x, y)) })
	furthest := w.sift(a, nodes).progress()
	for _, a.DeviceClassName = range names {
		if reached := w.sift(a, nodes).progress(); reached > furthest {
			best, furthest = a.DeviceClassName, reached
		}
	}
	return best
}

// preference puts the general classes first.
func preference(class string) int {
	general := []string{fleet.WholeClass, fleet.MIGClass, fleet.SharedClass}
	return slices.Index(append(general, class), class)
}

func (w *World) correctAmounts(a ask, s stage, nodes []*node) (ask, string) {
	amounts, here := maps.Clone(amountsOf(a)), w.keysOf(s.in)
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		k := key{capacity, w.Driver, string(name)}
		meant, found := w.nearestKey(w.keyOf(capacity, name))
		switch {
		case here[k] != "":
		case w.vocabulary[k] != "":
			if class := w.classFor(a, nodes); class != "" {
				cause := fmt.Sprintf("The devices of class %s have no %s; those of %s do.", a.DeviceClassName, name, class)
				a.DeviceClassName = class
				return a, cause
			}
		case found && meant.table == capacity:
			amounts[resourceapi.QualifiedName(meant.name)] = amounts[name]
			delete(amounts, name)
			return withAmounts(a, amounts), fmt.Sprintf("No device has the capacity %s: it is spelt %s.", name, meant.name)
		}
	}
	return a, ""
}

// repairConstraints corrects the attributes that no device has.
func (w *World) repairConstraints(cs claims) (repaired claims, causes []string) {
	for i, c := range cs {
		for j := range c.Constraints {
			name := *attributeOf(&c.Constraints[j])
			meant, found := w.nearestKey(w.keyOf(attributes, resourceapi.QualifiedName(name)))
			if right := resourceapi.FullyQualifiedName(meant.domain + "/" + meant.name); found && meant.table == attributes && right != name {
				cs = cs.edited(i, func(c *resourceapi.DeviceClaim) { *attributeOf(&c.Constraints[j]) = right })
				causes = append(causes, fmt.Sprintf("No GPU has the attribute %s: it is %s.", name, right))
			}
		}
	}
	return cs, causes
}
