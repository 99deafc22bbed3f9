package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// concession is an ask that settles for something else.
type concession struct {
	ask
	summary string
}

// mostTries bounds the values that are tried in place of one.
const mostTries = 8

// concessions returns at most one of each kind that fits, the mildest first.
func (w *World) concessions(a ask, nodes []*node, fits func(ask) bool) (found []concession) {
	first := func(options ...concession) {
		i := slices.IndexFunc(options, func(c concession) bool { return fits(c.ask) })
		if i >= 0 && !slices.ContainsFunc(found, func(c concession) bool { return c.summary == options[i].summary }) {
			found = append(found, options[i])
		}
	}
	f := w.sift(a, nodes)
	if rounded, cause := w.roundedDown(a, nodes); cause != "" {
		if first(rounded); len(found) > 0 {
			return found
		}
	}
	if ptr.Deref(a.AdminAccess, false) && a.DeviceClassName != fleet.MonitorClass {
		monitor := a
		monitor.DeviceClassName = fleet.MonitorClass
		first(concession{monitor, "Use the class that gives admin access to a busy GPU"})
	}
	first(fewer(a)...)
	if smaller, fit := smallerAmounts(a, fits); fit {
		found = append(found, smaller)
	}
	for _, options := range w.otherProfileClasses(a) {
		first(options...)
	}
	var drops []concession
	for _, s := range slices.Backward(f.stages) {
		if s.clause == nil {
			continue
		}
		without := withSelector(a, s.selector, s.clause.removed())
		// Without its only clause, it would be another request altogether.
		if slices.ContainsFunc(expressionsOf(without.Selectors), func(e string) bool { return !sharing.Added(w.Driver, e) }) {
			drops = append(drops, concession{without, "Drop " + s.Text})
		}
		if !fits(without) {
			continue
		}
		for _, options := range w.otherValues(a, s, w.sift(without, nodes).free) {
			first(options...)
		}
	}
	if len(found) == 0 {
		first(drops...)
	}
	first(tolerating(a, taintKeys(f.taints))...)
	return found
}

func fewer(a ask) (options []concession) {
	for a.Count = min(a.Count-1, resourceapi.AllocationResultsMaxSize); a.Count > 0; a.Count-- {
		options = append(options, concession{a, "Ask for " + plural.Count(int(a.Count), "device")})
	}
	return options
}

// tolerationIsFutile says that a pod which tolerated the taint would not start, or would meet another's process.
func tolerationIsFutile(key string) bool {
	return key != gpu.XIDTaint && key != gpu.FabricTaint && (gpu.IsFault(key) || key == gpu.WithdrawnTaint || key == gpu.HeldTaint)
}

// tolerating offers each taint alone, and then all.
func tolerating(a ask, keys []string) (options []concession) {
	keys = slices.DeleteFunc(slices.Clone(keys), tolerationIsFutile)
	for _, some := range append(slices.Collect(slices.Chunk(keys, 1)), keys) {
		c := concession{a, fmt.Sprintf("Tolerate the taint %s, if such a device will do", strings.Join(some, " and "))}
		for _, key := range some {
			c.Tolerations = append(slices.Clip(c.Tolerations), resourceapi.DeviceToleration{Key: key, Operator: resourceapi.DeviceTolerationOpExists})
		}
		if len(some) > 0 {
			options = append(options, c)
		}
	}
	return options
}

// smallerAmounts starts from the least of each capacity, and raises one after the other.
func smallerAmounts(a ask, fits func(ask) bool) (concession, bool) {
	asked, least := amountsOf(a), Amounts{}
	unit := func(name resourceapi.QualifiedName) int64 {
		if amount := asked[name]; amount.Value() >= gibibyte {
			return gibibyte / 4
		}
		return 1
	}
	with := func(amounts Amounts, name resourceapi.QualifiedName, units int64) Amounts {
		amounts, format := maps.Clone(amounts), resource.DecimalSI
		if unit(name) > 1 {
			format = resource.BinarySI
		}
		amounts[name] = *resource.NewQuantity(units*unit(name), format)
		return amounts
	}
	for name := range asked {
		least = with(least, name, 1)
	}
	if len(asked) == 0 || !fits(withAmounts(a, least)) {
		return concession{}, false
	}
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		full, amount := maps.Clone(least), asked[name]
		if full[name] = amount; fits(withAmounts(a, full)) {
			least = full
			continue
		}
		low, high := int64(1), amount.Value()/unit(name)
		for low < high {
			if middle := high - (high-low)/2; fits(withAmounts(a, with(least, name, middle))) {
				low = middle
			} else {
				high = middle - 1
			}
		}
		least = with(least, name, low)
	}
	return concession{withAmounts(a, least), "Ask for less"}, true
}

// around splits ordered values into the larger and the smaller, each with the nearest first.
func around(value string, values []string) (larger, smaller []string) {
	i, exists := slices.BinarySearchFunc(values, value, compareValues)
	larger, smaller = values[i:], slices.Clone(values[:i])
	if slices.Reverse(smaller); exists {
		larger = larger[1:]
	}
	// The profile with the media engines takes them from all others on its GPU.
	plain := func(values []string) []string {
		values = slices.DeleteFunc(slices.Clone(values), func(v string) bool { return profileName.MatchString(v) && strings.Contains(v, "me") })
		return values[:min(len(values), mostTries)]
	}
	return plain(larger), plain(smaller)
}

// otherValues offers, for each comparison in a clause, values that devices of the pool have.
func (w *World) otherValues(a ask, s stage, pool selection) (lists [][]concession) {
	for _, x := range s.clause.comparisons() {
		t := w.vocabulary[x.key]
		if x.negated || t != x.written || x.name == "type" || t == stringType && w.compile("has("+x.String()+")").perCard {
			continue
		}
		larger, smaller := around(x.value, w.valuesOf(pool, x.key))
		offer := func(values []string, rewrite func(value string) string) {
			var options []concession
			for _, value := range values {
				options = append(options, concession{withSelector(a, s.selector, rewrite(value)), fmt.Sprintf("Ask for the %s %s", x.name, value)})
			}
			lists = append(lists, options)
		}
		switch replace := func(value string) string { return s.clause.replacing(x.constant, t.literal(value)) }; {
		case x.isMinimum():
			offer(smaller, func(value string) string { return s.clause.replacing(x.at, x.rewritten(t, ">=", value)) })
		case x.isEquality() && x.name == "profile":
			offer(larger, replace)
			offer(smaller, replace)
		case x.isEquality():
			offer(slices.Concat(larger, smaller), replace)
		case slices.Contains(stringMethods, x.operator):
			offer(slices.Concat(larger, smaller), func(value string) string { return s.clause.replacing(x.at, x.rewritten(t, "==", value)) })
		}
	}
	return lists
}

func isProfileClass(name string) bool {
	return profileName.MatchString(name) && strings.HasSuffix(name, fleet.MIGClass)
}

// usefulClasses leaves out those for the profiles of other boards, which are most of the chart's.
func (w *World) usefulClasses() []string {
	profiles := w.valuesOf(w.everythingOn(w.nodes), key{attributes, w.Driver, "profile"})
	return slices.DeleteFunc(slices.Sorted(maps.Keys(w.Classes)), func(name string) bool {
		return isProfileClass(name) && !slices.Contains(profiles, profileName.FindString(name))
	})
}

func (w *World) otherProfileClasses(a ask) (lists [][]concession) {
	if !isProfileClass(a.DeviceClassName) {
		return nil
	}
	classes := slices.DeleteFunc(slices.SortedFunc(slices.Values(w.usefulClasses()), compareValues), func(name string) bool { return !isProfileClass(name) })
	larger, smaller := around(a.DeviceClassName, classes)
	for _, names := range [][]string{larger, smaller} {
		var options []concession
		for _, a.DeviceClassName = range names {
			options = append(options, concession{a, "Ask for the profile " + profileName.FindString(a.DeviceClassName)})
		}
		lists = append(lists, options)
	}
	return lists
}
