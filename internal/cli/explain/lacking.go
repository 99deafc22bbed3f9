package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const mostValues = 24

// lacking says what the devices have, where an ask wants what they have not.
func (w *World) lacking(a ask, nodes []*node) []string {
	f := w.sift(a, nodes)
	i, stuck := f.stuck()
	if !stuck {
		return nil
	}
	switch s := f.stages[i]; {
	case s.Kind == ClassStep && w.Classes[a.DeviceClassName] == nil:
		if hint := w.classlessProfile(a.DeviceClassName); hint != "" {
			return []string{hint}
		}
		return []string{"The classes are " + listed(w.usefulClasses(), mostValues) + "."}
	case s.Kind == ClassStep && strings.HasSuffix(a.DeviceClassName, fleet.MIGClass):
		if profiles := w.valuesOf(s.in, key{attributes, w.Driver, "profile"}); len(profiles) > 0 {
			return []string{"These GPUs have the profiles: " + listed(profiles, mostValues) + "."}
		}
		return []string{"None of these GPUs offers MIG partitions. For a part of one, ask for the class " + fleet.SharedClass + "."}
	case s.Kind == ClassStep && a.DeviceClassName == fleet.MPSClass:
		return w.lackingShares(s.in)
	case s.Kind == TaintStep && slices.Contains(taintKeys(f.taints), gpu.WithdrawnTaint):
		return []string{"Devices with the taint " + gpu.WithdrawnTaint + " are no longer offered: a GPUPolicy withholds them, a foreign partition is in their way, " +
			"or MPS has stopped. No toleration gets them. kerf status names the policy, if any, which an administrator can change."}
	case s.Kind == TaintStep && slices.ContainsFunc(taintKeys(f.taints), tolerationIsFutile):
		return []string{"Kerf has taken these devices off offer, and offers them again when the cause has passed. kerf doctor names the cause."}
	case s.Kind == CapacityStep:
		var most []string
		for _, name := range slices.Sorted(maps.Keys(amountsOf(a))) {
			k := key{capacity, w.Driver, string(name)}
			values := w.valuesOf(s.in, k)
			if len(values) == 0 {
				return []string{w.noSuchKey(k, s.in)}
			}
			most = append(most, fmt.Sprintf("%s: %s", name, values[len(values)-1]))
		}
		return []string{"The most that these devices have is {" + strings.Join(most, ", ") + "}."}
	case s.clause == nil:
		return nil
	}
	for _, path := range f.stages[i].clause.paths() {
		if k, complete := keyAt(path); complete && w.vocabulary[k] == "" {
			return []string{w.noSuchKey(k, f.stages[i].in)}
		} else if path[0].name == "driver" {
			return []string{fmt.Sprintf("device.driver is %q.", w.Driver)}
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

func (w *World) noSuchKey(k key, pool selection) string {
	names := sets.New[string]()
	for known := range w.keysOf(pool) {
		if known.table == k.table {
			names.Insert(known.name)
		}
	}
	return fmt.Sprintf("None of these devices has %s. In device.%s they have: %s.", k.name, k.table, listed(sets.List(names), mostValues))
}

// lackingProfile says what to ask for in place of a resource that is named like a partition's.
func (w *World) lackingProfile(resource string) []string {
	if hint := w.classlessProfile(resource); hint != "" {
		return []string{hint}
	}
	if !strings.HasPrefix(resource, "nvidia.com/mig") {
		return nil
	}
	if profiles := w.valuesOf(w.everythingOn(w.nodes), key{attributes, w.Driver, "profile"}); len(profiles) > 0 {
		return []string{"These GPUs have the profiles: " + listed(profiles, mostValues) + "."}
	}
	return []string{"None of these GPUs offers MIG partitions. For a part of one, ask for the class " + fleet.SharedClass + "."}
}

// classlessProfile says how to get the profile in the name of a missing class or resource, if some GPU has it.
func (w *World) classlessProfile(name string) string {
	k, profile := key{attributes, w.Driver, "profile"}, profileName.FindString(name)
	if w.Classes[profile+"."+fleet.MIGClass] != nil || !slices.Contains(w.valuesOf(w.everythingOn(w.nodes), k), profile) {
		return ""
	}
	return fmt.Sprintf("Some GPUs have the profile %s. Add it to the chart's deviceClasses.migProfiles, or claim the class %s with the selector %s == %q.", profile, fleet.MIGClass, k, profile)
}
