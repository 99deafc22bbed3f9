// Package quota holds the arithmetic of GPUQuotas. The controller admits allocations
// by it, the scheduler places and takes GPUs back by it, and kerf explain repeats it.
package quota

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// tolerance is above the errors of rounding, and below the smallest share.
const tolerance = 1e-4

// Quota is a GPUQuota whose selector is ready for use.
type Quota struct {
	*v1alpha1.GPUQuota
	selector labels.Selector
}

// Set is quotas in the order of their names.
type Set []*Quota

// Compile keeps pointers into its argument. A selector that admission would have refused selects nothing.
func Compile(quotas []v1alpha1.GPUQuota) (set Set) {
	for i := range quotas {
		selector, err := metav1.LabelSelectorAsSelector(&quotas[i].Spec.NamespaceSelector)
		if err != nil {
			selector = labels.Nothing()
		}
		set = append(set, &Quota{&quotas[i], selector})
	}
	slices.SortFunc(set, func(a, b *Quota) int { return cmp.Compare(a.Name, b.Name) })
	return set
}

// Selecting returns those that apply to a namespace with these labels.
func (s Set) Selecting(namespace labels.Set) (selecting Set) {
	for _, q := range s {
		if q.selector.Matches(namespace) {
			selecting = append(selecting, q)
		}
	}
	return selecting
}

// Team picks, of one namespace's quotas, the one by which it borrows and takes back:
// that with the smallest guarantee. It is nil if none has a guarantee.
func (s Set) Team() (team *Quota) {
	for _, q := range s {
		if q.Spec.Guaranteed != nil && (team == nil || *q.Spec.Guaranteed < *team.Spec.Guaranteed) {
			team = q
		}
	}
	return team
}

// Borrowed is the part of some GPUs that is above the guarantee, if there is one.
func Borrowed(spec v1alpha1.GPUQuotaSpec, gpus float64) float64 {
	if spec.Guaranteed == nil || gpus <= *spec.Guaranteed+tolerance {
		return 0
	}
	return gpus - *spec.Guaranteed
}

func limitsOf(q *v1alpha1.GPUQuota) []v1alpha1.ModelLimit {
	return append([]v1alpha1.ModelLimit{{Limit: q.Spec.Limit}}, q.Spec.Models...)
}

// Room is how many more GPUs a quota allows, of whatever model.
func Room(q *v1alpha1.GPUQuota, used Usage) float64 {
	room := q.Spec.Limit
	for _, limit := range limitsOf(q) {
		room = min(room, limit.Limit-used.ofModel(limit.Name))
	}
	return room
}

// Check refuses what would take a quota over one of its limits.
func Check(q *v1alpha1.GPUQuota, used, wanted Usage) error {
	for _, limit := range limitsOf(q) {
		have, more := used.ofModel(limit.Name), wanted.ofModel(limit.Name)
		if more == 0 || have+more <= limit.Limit+tolerance {
			continue
		}
		remedy := "wait for the team's other pods to end, or have the limit raised"
		if limit.Name != "" {
			remedy = "choose nodes with another model, wait, or have the limit raised"
		} else if more > limit.Limit+tolerance {
			remedy = "ask for less, or have the limit raised"
		}
		return fmt.Errorf("GPUQuota %s has no room for %v more %s: %v of %v are used; %s",
			q.Name, Rounded(more), strings.TrimSpace(limit.Name+" GPUs"), Rounded(have), limit.Limit, remedy)
	}
	return nil
}

// refusal is Check's error, up to the end of the sentence that holds it.
var refusal = regexp.MustCompile(`(?s)(GPUQuota (\S+) has no room.*?)(?:\. |\.?$)`)

// RefusalIn cuts Check's error out of a scheduler's message. It is empty if there is none.
func RefusalIn(message string) string {
	if found := refusal.FindStringSubmatch(message); found != nil {
		return found[1]
	}
	return ""
}

// Refusing finds the quota of Check's error in a scheduler's message. It is empty if there is none.
func Refusing(message string) string {
	if found := refusal.FindStringSubmatch(message); found != nil {
		return found[2]
	}
	return ""
}
