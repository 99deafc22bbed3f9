package cost

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// namespacedWorkload is a workload of the report.
type namespacedWorkload struct {
	namespace string
	*Workload
}

// countOutcomes gives each row of the outcomes to a workload, or says why not.
func (r *Report) countOutcomes(outcomes *Outcomes) {
	type result struct {
		workload *Workload
		id       string
	}
	left, names := &Leftovers{Rows: len(outcomes.rows), Unmatched: []Unmatched{}}, r.workloadsByName()
	verified, unmatched := sets.New[result](), map[string]int{}
	for _, o := range outcomes.rows {
		fits := names[o.workload]
		late := !o.deadline.IsZero() && o.finished.After(o.deadline)
		// A result belongs to the window in which it was first verified.
		repeated := false
		if len(fits) == 1 && o.passed && !late {
			key := result{fits[0].Workload, o.id}
			repeated = verified.Has(key)
			verified.Insert(key)
		}
		switch {
		case o.finished.IsZero():
			left.Unfinished++
		case !o.finished.After(r.Start) || o.finished.After(r.End):
			left.OutsideWindow++
		case r.uncounted(o.finished):
			left.InGaps++
		case len(fits) != 1:
			unmatched[o.workload]++
		case r.Namespace != "" && fits[0].namespace != r.Namespace:
			left.OtherNamespaces++
		default:
			fits[0].record(o.passed, late, repeated)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(unmatched)) {
		u := Unmatched{Workload: name, Rows: unmatched[name], Candidates: []string{}}
		for _, w := range names[name] {
			u.Candidates = append(u.Candidates, object{w.namespace, w.Kind, w.Name}.String())
		}
		left.Unmatched = append(left.Unmatched, u)
	}
	for _, n := range r.Namespaces {
		for _, w := range n.Workloads {
			if w.Outcomes != nil && w.Outcomes.Verified > 0 && w.GPUCost != nil && w.UnpricedGPUHours == 0 {
				each, _ := strconv.ParseFloat(strconv.FormatFloat(w.TotalCost.Float()/float64(w.Outcomes.Verified), 'g', 9, 64), 64)
				w.Outcomes.CostPerVerified = &each
			}
		}
	}
	if r.Outcomes = left; outcomes.zoned != nil && !*outcomes.zoned {
		r.warn("The outcomes' times have no zone, and were read as UTC.")
	}
}

func (w *Workload) record(passed, late, repeated bool) {
	if w.Outcomes == nil {
		w.Outcomes = &Results{}
	}
	switch {
	case !passed:
		w.Outcomes.Failed++
	case late:
		w.Outcomes.Late++
	case repeated:
		w.Outcomes.Duplicates++
	default:
		w.Outcomes.Verified++
	}
}

// workloadsByName lists each workload under all the ways to name it. Of those
// that share a name, the ones in the report's namespace win.
func (r *Report) workloadsByName() map[string][]namespacedWorkload {
	names := map[string][]namespacedWorkload{}
	for _, n := range r.Namespaces {
		for i, w := range n.Workloads {
			name, kinded := strings.ToLower(w.Name), strings.ToLower(w.Kind+"/"+w.Name)
			for form := range sets.New(name, kinded, n.Name+"/"+name, n.Name+"/"+kinded) {
				names[form] = append(names[form], namespacedWorkload{n.Name, &n.Workloads[i]})
			}
		}
	}
	for form, fits := range names {
		if near := slices.DeleteFunc(slices.Clone(fits), func(w namespacedWorkload) bool { return w.namespace != r.Namespace }); len(near) > 0 {
			names[form] = near
		}
	}
	return names
}
