package assess

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// term is a required affinity or anti-affinity between pods. Anti-affinity within a
// node is checked at each placement. Any other term holds because no pod that it
// concerns leaves its present domain.
type term struct {
	selector labels.Selector
	// namespaces is nil for all, which also stands in for a selector of namespaces.
	namespaces  []string
	topologyKey string
	checked     bool
}

func (r rules) addTerms(p *pod, object *corev1.Pod) {
	affinity := object.Spec.Affinity
	if affinity == nil {
		return
	}
	if near := affinity.PodAffinity; near != nil {
		for _, t := range near.RequiredDuringSchedulingIgnoredDuringExecution {
			r.addTerm(p, t, false)
		}
	}
	if apart := affinity.PodAntiAffinity; apart != nil {
		for _, t := range apart.RequiredDuringSchedulingIgnoredDuringExecution {
			r.addTerm(p, t, t.TopologyKey == corev1.LabelHostname)
		}
	}
}

func (r rules) addTerm(p *pod, written corev1.PodAffinityTerm, checked bool) {
	selector, err := metav1.LabelSelectorAsSelector(written.LabelSelector)
	if written.LabelSelector == nil || err != nil {
		// The scheduler matches no pod with such a term.
		return
	}
	t := &term{selector: selector, namespaces: written.Namespaces, topologyKey: written.TopologyKey, checked: checked}
	if written.NamespaceSelector != nil {
		t.namespaces = nil
	} else if len(t.namespaces) == 0 {
		t.namespaces = []string{p.namespace}
	}
	m := mark(fmt.Sprintln(t.selector, t.namespaces, t.topologyKey, t.checked))
	r.terms[m] = t
	if checked {
		p.avoids = append(p.avoids, m)
	} else {
		p.confine(t.topologyKey)
	}
}

// match finds the pods that each term selects.
func (r rules) match(pods []*pod) {
	if len(r.terms) == 0 {
		return
	}
	byLabel := map[[2]string][]*pod{}
	for _, p := range pods {
		for key, value := range p.labels {
			byLabel[[2]string{key, value}] = append(byLabel[[2]string{key, value}], p)
		}
	}
	for _, m := range slices.Sorted(maps.Keys(r.terms)) {
		t, likely := r.terms[m], pods
		requirements, _ := t.selector.Requirements()
		for _, requirement := range requirements {
			if value, exact := t.selector.RequiresExactMatch(requirement.Key()); exact && len(byLabel[[2]string{requirement.Key(), value}]) < len(likely) {
				likely = byLabel[[2]string{requirement.Key(), value}]
			}
		}
		for _, p := range likely {
			switch {
			case t.namespaces != nil && !slices.Contains(t.namespaces, p.namespace) || !t.selector.Matches(p.labels):
			case t.checked:
				p.bears = append(p.bears, m)
			default:
				p.confine(t.topologyKey)
			}
		}
	}
}
