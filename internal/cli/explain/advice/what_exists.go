package advice

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

const mostValues = 24

// whatExists lists what the devices do have, at the stage where a request fails.
func (ad *advisor) whatExists(req explain.ExactRequest, nodes []*explain.Node) []string {
	trace := ad.Trace(req, nodes)
	s, _ := trace.FirstFailure()
	switch {
	case s == nil:
		return nil
	case asksForLayout(req) && s.Kind != explain.ClassStep && !slices.ContainsFunc(explain.TaintKeys(trace.Taints), gpu.IsFault):
		return []string{noPlaceInLayout}
	case s.Kind == explain.ClassStep && ad.Classes[req.DeviceClassName] == nil:
		if hint := ad.classlessProfile(req.DeviceClassName); hint != "" {
			return []string{hint}
		}
		return []string{"The classes are " + plural.FirstFew(ad.usefulClasses(), mostValues) + "."}
	case s.Kind == explain.ClassStep && strings.HasSuffix(req.DeviceClassName, fleet.MIGClass):
		return ad.listProfiles(s.In)
	case s.Kind == explain.ClassStep && req.DeviceClassName == fleet.MPSClass && slices.Contains(ad.ValuesOf(s.In, ad.AttributeKey("mpsSupport")), gpu.MPSUnsupported):
		return []string{"A node offers no MPS shares while it has no running kerf-mps pod, or its driver lacks the MPS programs. kerf doctor says which."}
	case s.Kind == explain.TaintStep && slices.Contains(explain.TaintKeys(trace.Taints), gpu.WithdrawnTaint):
		return []string{"Devices with the taint " + gpu.WithdrawnTaint + " are no longer offered: a GPUPolicy withholds them, their GPU is drained, a foreign partition is in their way, " +
			"or MPS has stopped. No toleration gets them. kerf status names the policy, if any, which an administrator can change."}
	case s.Kind == explain.TaintStep && slices.ContainsFunc(explain.TaintKeys(trace.Taints), tolerationIsFutile):
		return []string{"Kerf has taken these devices off offer, and offers them again when the cause has passed. kerf doctor names the cause."}
	case s.Kind == explain.CapacityStep:
		var most []string
		for _, name := range slices.Sorted(maps.Keys(explain.AmountsOf(req))) {
			k := celexpr.Key{Field: celexpr.Capacity, Domain: ad.Driver, Name: string(name)}
			values := ad.ValuesOf(s.In, k)
			if len(values) == 0 {
				return []string{ad.noSuchKey(k, s.In)}
			}
			most = append(most, fmt.Sprintf("%s: %s", name, values[len(values)-1]))
		}
		return []string{"The most that these devices have is {" + strings.Join(most, ", ") + "}."}
	case s.Clause == nil:
		return nil
	}
	for _, path := range s.Clause.Paths() {
		if k, complete := celexpr.KeyAt(path); complete && ad.KeyTypes[k] == "" {
			return []string{ad.noSuchKey(k, s.In)}
		} else if path[0].Name == "driver" {
			return []string{fmt.Sprintf("device.driver is %q.", ad.Driver)}
		}
	}
	// Either of two clauses that exclude each other may be the one to blame.
	var facts []string
	for _, s := range trace.Stages {
		if s.Clause == nil {
			continue
		}
		others := ad.Trace(withSelector(req, s.Selector, s.Clause.Removed()), nodes).Selected
		for _, x := range s.Clause.Comparisons() {
			if values := ad.ValuesOf(others, x.Key); len(values) > 0 {
				facts = append(facts, fmt.Sprintf("On the devices that pass the other tests, %s is: %s.", x.Name, plural.FirstFew(values, mostValues)))
			}
		}
	}
	return slices.Compact(facts)
}

func (ad *advisor) noSuchKey(k celexpr.Key, pool explain.Selection) string {
	names := sets.New[string]()
	for known := range ad.KeysOf(pool) {
		if known.Field == k.Field {
			names.Insert(known.Name)
		}
	}
	return fmt.Sprintf("None of these devices has %s. In device.%s they have: %s.", k.Name, k.Field, plural.FirstFew(sets.List(names), mostValues))
}

// whatProfilesExist says what to ask for in place of a resource that is named like a partition's.
func (ad *advisor) whatProfilesExist(resource string) []string {
	if hint := ad.classlessProfile(resource); hint != "" {
		return []string{hint}
	}
	if !strings.HasPrefix(resource, "nvidia.com/mig") {
		return nil
	}
	return ad.listProfiles(ad.AllDevices())
}

func (ad *advisor) listProfiles(devices explain.Selection) []string {
	if profiles := ad.ValuesOf(devices, ad.AttributeKey("profile")); len(profiles) > 0 {
		return []string{"These GPUs have the profiles: " + plural.FirstFew(profiles, mostValues) + "."}
	}
	return []string{"None of these GPUs offers MIG partitions. For a part of one, ask for the class " + fleet.SharedClass + "."}
}

// classlessProfile says how to get the profile in the name of a missing class or resource, if some GPU has it.
func (ad *advisor) classlessProfile(name string) string {
	k, profile := ad.AttributeKey("profile"), explain.ProfileName.FindString(name)
	if ad.Classes[profile+"."+fleet.MIGClass] != nil || !slices.Contains(ad.ValuesOf(ad.AllDevices(), k), profile) {
		return ""
	}
	return fmt.Sprintf("Some GPUs have the profile %s. Add it to the chart's deviceClasses.migProfiles, or claim the class %s with the selector %s == %q.", profile, fleet.MIGClass, k, profile)
}
