package advice

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/cli/explain/celexpr"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// relaxation is a request that was changed to ask for less or for something else.
type relaxation struct {
	explain.ExactRequest
	summary string
}

// mostTries bounds the values that are tried in place of one.
const mostTries = 8

// relaxations returns at most one relaxation of each kind that fits, the mildest first.
func (ad *advisor) relaxations(req explain.ExactRequest, nodes []*explain.Node, fits func(explain.ExactRequest) bool) (found []relaxation) {
	if asksForLayout(req) {
		return nil
	}
	first := func(options ...relaxation) {
		i := slices.IndexFunc(options, func(c relaxation) bool { return fits(c.ExactRequest) })
		if i >= 0 && !slices.ContainsFunc(found, func(c relaxation) bool { return c.summary == options[i].summary }) {
			found = append(found, options[i])
		}
	}
	trace := ad.Trace(req, nodes)
	if rounded, cause := ad.roundedDown(req, nodes); cause != "" {
		if first(rounded); len(found) > 0 {
			return found
		}
	}
	if ptr.Deref(req.AdminAccess, false) && req.DeviceClassName != fleet.MonitorClass {
		monitor := req
		monitor.DeviceClassName = fleet.MonitorClass
		first(relaxation{monitor, "Use the class that gives admin access to a busy GPU"})
	}
	first(smallerCounts(req)...)
	if smaller, fit := smallerAmounts(req, fits); fit {
		found = append(found, smaller)
	}
	for _, options := range ad.otherProfileClasses(req) {
		first(options...)
	}
	var drops []relaxation
	for _, s := range slices.Backward(trace.Stages) {
		if s.Clause == nil {
			continue
		}
		without := withSelector(req, s.Selector, s.Clause.Removed())
		// Without its only clause, it would be another request altogether.
		if slices.ContainsFunc(explain.ExpressionsOf(without.Selectors), func(e string) bool { return !sharing.Added(ad.Driver, e) }) {
			drops = append(drops, relaxation{without, "Drop " + s.Text})
		}
		if !fits(without) {
			continue
		}
		for _, options := range ad.otherValues(req, s, ad.Trace(without, nodes).Free) {
			first(options...)
		}
	}
	if len(found) == 0 {
		first(drops...)
	}
	first(tolerating(req, explain.TaintKeys(trace.Taints))...)
	return found
}

func smallerCounts(req explain.ExactRequest) (options []relaxation) {
	for req.Count = min(req.Count-1, resourceapi.AllocationResultsMaxSize); req.Count > 0; req.Count-- {
		options = append(options, relaxation{req, "Ask for " + plural.Count(int(req.Count), "device")})
	}
	return options
}

// tolerationIsFutile says that a pod which tolerated the taint would not start, or would meet another's process.
func tolerationIsFutile(key string) bool {
	return key != gpu.XIDTaint && key != gpu.FabricTaint && (gpu.IsFault(key) || key == gpu.WithdrawnTaint || key == gpu.HeldTaint)
}

// tolerating offers each taint alone, and then all.
func tolerating(req explain.ExactRequest, keys []string) (options []relaxation) {
	keys = slices.DeleteFunc(slices.Clone(keys), tolerationIsFutile)
	for _, some := range append(slices.Collect(slices.Chunk(keys, 1)), keys) {
		c := relaxation{req, fmt.Sprintf("Tolerate the taint %s, if such a device will do", strings.Join(some, " and "))}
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
func smallerAmounts(req explain.ExactRequest, fits func(explain.ExactRequest) bool) (relaxation, bool) {
	asked, least := explain.AmountsOf(req), explain.Amounts{}
	unit := func(name resourceapi.QualifiedName) int64 {
		if amount := asked[name]; amount.Value() >= explain.Gibibyte {
			return explain.Gibibyte / 4
		}
		return 1
	}
	with := func(amounts explain.Amounts, name resourceapi.QualifiedName, units int64) explain.Amounts {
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
	if len(asked) == 0 || !fits(withAmounts(req, least)) {
		return relaxation{}, false
	}
	for _, name := range slices.Sorted(maps.Keys(asked)) {
		full, amount := maps.Clone(least), asked[name]
		if full[name] = amount; fits(withAmounts(req, full)) {
			least = full
			continue
		}
		low, high := int64(1), amount.Value()/unit(name)
		for low < high {
			if middle := high - (high-low)/2; fits(withAmounts(req, with(least, name, middle))) {
				low = middle
			} else {
				high = middle - 1
			}
		}
		least = with(least, name, low)
	}
	return relaxation{withAmounts(req, least), "Ask for less"}, true
}

// around splits ordered values into the larger and the smaller, each with the nearest first.
func around(value string, values []string) (larger, smaller []string) {
	i, exists := slices.BinarySearchFunc(values, value, explain.CompareValues)
	larger, smaller = values[i:], slices.Clone(values[:i])
	if slices.Reverse(smaller); exists {
		larger = larger[1:]
	}
	// The profile with the media engines takes them from all others on its GPU.
	plain := func(values []string) []string {
		values = slices.DeleteFunc(slices.Clone(values), func(v string) bool { return explain.ProfileName.MatchString(v) && strings.Contains(v, "me") })
		return values[:min(len(values), mostTries)]
	}
	return plain(larger), plain(smaller)
}

// otherValues offers, for each comparison in a clause, values that devices of the pool have.
func (ad *advisor) otherValues(req explain.ExactRequest, s explain.Stage, pool explain.Selection) (lists [][]relaxation) {
	for _, x := range s.Clause.Comparisons() {
		t := ad.KeyTypes[x.Key]
		if x.Negated || t != x.Written || x.Name == "type" || t == celexpr.StringType && ad.TellsGPUsApart("has("+x.String()+")") {
			continue
		}
		larger, smaller := around(x.Value, ad.ValuesOf(pool, x.Key))
		offer := func(values []string, rewrite func(value string) string) {
			var options []relaxation
			for _, value := range values {
				options = append(options, relaxation{withSelector(req, s.Selector, rewrite(value)), fmt.Sprintf("Ask for the %s %s", x.Name, value)})
			}
			lists = append(lists, options)
		}
		switch replace := func(value string) string { return s.Clause.Replacing(x.Constant, t.Literal(value)) }; {
		case x.IsMinimum():
			offer(smaller, func(value string) string { return s.Clause.Replacing(x.At, x.Rewritten(t, ">=", value)) })
		case x.IsEquality() && x.Name == "profile":
			offer(larger, replace)
			offer(smaller, replace)
		case x.IsEquality():
			offer(slices.Concat(larger, smaller), replace)
		case slices.Contains(celexpr.StringMethods, x.Operator):
			offer(slices.Concat(larger, smaller), func(value string) string { return s.Clause.Replacing(x.At, x.Rewritten(t, "==", value)) })
		}
	}
	return lists
}

func isProfileClass(name string) bool {
	return explain.ProfileName.MatchString(name) && strings.HasSuffix(name, fleet.MIGClass)
}

// usefulClasses leaves out those for the profiles of other boards, which are most of the chart's.
func (ad *advisor) usefulClasses() []string {
	profiles := ad.ValuesOf(ad.AllDevices(), ad.AttributeKey("profile"))
	return slices.DeleteFunc(slices.Sorted(maps.Keys(ad.Classes)), func(name string) bool {
		return isProfileClass(name) && !slices.Contains(profiles, explain.ProfileName.FindString(name))
	})
}

// otherProfileClasses offers the classes of larger profiles, and those of smaller ones.
func (ad *advisor) otherProfileClasses(req explain.ExactRequest) (lists [][]relaxation) {
	if !isProfileClass(req.DeviceClassName) {
		return nil
	}
	classes := slices.DeleteFunc(slices.SortedFunc(slices.Values(ad.usefulClasses()), explain.CompareValues), func(name string) bool { return !isProfileClass(name) })
	larger, smaller := around(req.DeviceClassName, classes)
	for _, names := range [][]string{larger, smaller} {
		var options []relaxation
		for _, req.DeviceClassName = range names {
			options = append(options, relaxation{req, "Ask for the profile " + explain.ProfileName.FindString(req.DeviceClassName)})
		}
		lists = append(lists, options)
	}
	return lists
}

// withRequest replaces one request. It returns false if an extended resource cannot express the new one.
func (fs *fixSearch) withRequest(cs explain.Claims, at explain.RequestIndex, req explain.ExactRequest) (explain.Claims, bool) {
	cs = cs.With(at, req)
	if c := &cs[at.Claim]; c.Extended {
		c.Name = string(explain.ResourceOf(fs.Classes[req.DeviceClassName]))
		return cs, len(req.Tolerations) == 0
	}
	return cs, true
}

// relaxRequests adds fixes that ask for less, or for something else. If several requests do not fit even
// alone, it first takes the mildest relaxation of all but the last. done has the summaries of those.
func (fs *fixSearch) relaxRequests(cs explain.Claims, done []string) {
	var all, failing []explain.RequestIndex
	for at := range cs.All() {
		if all = append(all, at); !fs.fits(cs.Only(at)) {
			failing = append(failing, at)
		}
	}
	try := func(at explain.RequestIndex, alone bool) []relaxation {
		return fs.relaxations(cs.At(at), fs.Eligible, func(req explain.ExactRequest) bool {
			changed, possible := fs.withRequest(cs, at, req)
			if alone {
				changed = changed.Only(at)
			}
			return possible && fs.fits(changed)
		})
	}
	if len(failing) > 0 {
		if last := failing[len(failing)-1]; last.Claim != failing[0].Claim || last.Request != failing[0].Request {
			if found := try(failing[0], true); len(found) > 0 {
				changed, _ := fs.withRequest(cs, failing[0], found[0].ExactRequest)
				fs.relaxRequests(changed, append(done, found[0].summary))
			}
			return
		}
		all = failing
	}
	for _, at := range all {
		for _, c := range try(at, false) {
			if changed, _ := fs.withRequest(cs, at, c.ExactRequest); len(fs.Fixes) < mostRelaxations {
				fs.tryFix(joinSummaries(append(slices.Clone(done), c.summary)...), changed)
			}
		}
	}
}

// mostRelaxations keeps the advice short.
const mostRelaxations = 3
