package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// maxMessage is in characters. At four bytes each, it fits a condition's limit.
const maxMessage = 4096

// Status puts an outcome into words. Its conditions have no time and no generation.
func (o *Outcome) Status() v1alpha1.GPUPolicyStatus {
	return v1alpha1.GPUPolicyStatus{
		SelectedGPUs: o.selected,
		GovernedGPUs: o.governed,
		Conditions:   []metav1.Condition{o.validity(), o.conflict()},
	}
}

func (o *Outcome) validity() metav1.Condition {
	invalid := func(reason, format string, args ...any) metav1.Condition {
		return condition(v1alpha1.PolicyValid, metav1.ConditionFalse, reason, fmt.Sprintf(format, args...))
	}
	withheld, unknown := o.policy.spec.Withheld, o.unknownProfiles()
	switch faults := o.policy.faults.ToAggregate(); {
	case faults != nil && withheld:
		return invalid("InvalidSpec", "withholds every GPU that it might select, until this is fixed: %v", faults)
	case faults != nil:
		return invalid("InvalidSpec", "selects no GPU until this is fixed: %v", faults)
	case o.failures > 0 && withheld:
		return invalid("SelectorFailed", "a selector fails, and so counts as true, on %s; the first is %v", plural.Count(o.failures, "GPU"), o.firstFailure)
	case o.failures > 0:
		return invalid("SelectorFailed", "a selector fails, and so counts as false, on %s; the first is %v", plural.Count(o.failures, "GPU"), o.firstFailure)
	case len(unknown) > 0:
		return invalid("UnknownProfile", "no governed GPU has the profile %s; they have %s",
			strings.Join(unknown, " or "), cmp.Or(strings.Join(sets.List(o.profiles), ", "), "none"))
	default:
		return condition(v1alpha1.PolicyValid, metav1.ConditionTrue, "Applied", "")
	}
}

// unknownProfiles is empty while the policy governs nothing, as when its node
// pool is scaled to zero.
func (o *Outcome) unknownProfiles() []string {
	if o.governed == 0 {
		return nil
	}
	named := sets.New[string]()
	for _, profile := range o.policy.spec.Profiles {
		named.Insert(string(profile))
	}
	for _, ready := range o.policy.spec.KeepReady {
		named.Insert(string(ready.Profile))
	}
	return sets.List(named.Difference(o.profiles))
}

func (o *Outcome) conflict() metav1.Condition {
	if len(o.overlaps) == 0 {
		return condition(v1alpha1.PolicyConflict, metav1.ConditionFalse, "NoOverlap", "")
	}
	var clauses []string
	for _, overlap := range slices.SortedFunc(maps.Keys(o.overlaps), func(a, b overlap) int {
		return cmp.Or(cmp.Compare(a.other, b.other), cmp.Compare(a.winner, b.winner))
	}) {
		clauses = append(clauses, fmt.Sprintf("overlaps %s on %s, where %s wins", overlap.other, plural.Count(o.overlaps[overlap], "GPU"), overlap.winner))
	}
	reason := "Prevails"
	if o.governed < o.selected {
		reason = "Overridden"
	}
	return condition(v1alpha1.PolicyConflict, metav1.ConditionTrue, reason, strings.Join(clauses, "; "))
}

func condition(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: fmt.Sprintf("%.*s", maxMessage, message)}
}
