package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// lacking says what the devices have, where an ask wants what they have not.
func (w *World) lacking(a ask, nodes []*node) []string {
	const mostValues = 12
	f := w.sift(a, nodes)
	i, stuck := f.stuck()
	if !stuck {
		return nil
	}
	profile := key{attributes, w.Driver, "profile"}
	switch s := f.stages[i]; {
	case s.Kind == ClassStep && w.Classes[a.DeviceClassName] == nil:
		return []string{"The classes are " + listed(slices.Sorted(maps.Keys(w.Classes)), 2*mostValues) + "."}
	case s.Kind == ClassStep && strings.HasSuffix(a.DeviceClassName, fleet.MIGClass):
		return []string{"These GPUs have the profiles: " + cmp.Or(listed(w.valuesOf(s.in, profile), mostValues), "none") + "."}
	case s.Kind == CapacityStep:
		var most []string
		for _, name := range slices.Sorted(maps.Keys(amountsOf(a))) {
			values := append([]string{"none"}, w.valuesOf(s.in, key{capacity, w.Driver, string(name)})...)
			most = append(most, fmt.Sprintf("%s: %s", name, values[len(values)-1]))
		}
		return []string{"The most that these devices have is {" + strings.Join(most, ", ") + "}."}
	case s.clause == nil:
		return nil
	}
	for _, path := range f.stages[i].clause.paths() {
		if k, complete := keyAt(path); complete && w.vocabulary[k] == "" {
			names := sets.New[string]()
			for known := range w.keysOf(f.stages[i].in) {
				if known.table == k.table {
					names.Insert(known.name)
				}
			}
			return []string{fmt.Sprintf("No device has %s. In device.%s these have: %s.", k.name, k.table, listed(sets.List(names), 2*mostValues))}
		}
	}
	// Either of two clauses that exclude each other may be the one to blame.
	var facts []string
	for _, s := range f.stages {
		if s.clause == nil {
			continue
		}
		others := w.sift(withSelector(a, s.selector, s.clause.removed()), nodes).selected
		for _, x := range s.clause.comparisons() {
			if values := w.valuesOf(others, x.key); len(values) > 0 {
				facts = append(facts, fmt.Sprintf("On the devices that pass the other tests, %s is: %s.", x.name, listed(values, mostValues)))
			}
		}
	}
	return slices.Compact(facts)
}
