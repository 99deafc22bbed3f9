package review

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	fwk "k8s.io/kube-scheduler/framework"
)

// dependent is a pod whose required affinity only a moved pod meets. No filter
// looks after it, since affinity is ignored once a pod runs.
type dependent struct {
	pod string
	// key and value are the label of the nodes that count as beside it.
	key, value string
}

type dependents []dependent

func (d dependents) reasonsAgainst(node *corev1.Node) []string {
	for _, other := range d {
		if value, labelled := node.Labels[other.key]; !labelled || value != other.value {
			return []string{"node(s) would part it from " + other.pod + ", whose affinity requires it"}
		}
	}
	return nil
}

// dependentsOf leaves out the pods that are yet to move, whose own filters bring them along. The old pod must have left the snapshot.
func (f *filters) dependentsOf(old *corev1.Pod, toCome []move) (found dependents) {
	home, err := f.snapshot.Get(old.Spec.NodeName)
	if err != nil {
		return nil // A pending pod has none.
	}
	nodes, _ := f.snapshot.HavePodsWithAffinityList() // A snapshot's lists never fail.
	for _, node := range nodes {
		for _, info := range node.GetPodsWithAffinity() {
			pod := info.GetPod()
			if pod.DeletionTimestamp != nil || slices.ContainsFunc(toCome, func(m move) bool { return m.old != nil && m.old.UID == pod.UID }) {
				continue
			}
			for _, term := range info.GetRequiredAffinityTerms() {
				value, labelled := node.Node().Labels[term.TopologyKey]
				if labelled && home.Node().Labels[term.TopologyKey] == value && f.matches(&term, old) && !f.isMet(&term, value) {
					found = append(found, dependent{pod: pod.Namespace + "/" + pod.Name, key: term.TopologyKey, value: value})
				}
			}
		}
	}
	slices.SortFunc(found, func(a, b dependent) int { return cmp.Compare(a.pod, b.pod) })
	return found
}

// isMet says whether a pod that stays matches the term, on the nodes with that value of its topology key.
func (f *filters) isMet(term *fwk.AffinityTerm, value string) bool {
	nodes, _ := f.snapshot.List()
	return slices.ContainsFunc(nodes, func(node fwk.NodeInfo) bool {
		return node.Node().Labels[term.TopologyKey] == value && slices.ContainsFunc(node.GetPods(), func(info fwk.PodInfo) bool {
			return info.GetPod().DeletionTimestamp == nil && f.matches(term, info.GetPod())
		})
	})
}

func (f *filters) matches(term *fwk.AffinityTerm, pod *corev1.Pod) bool {
	if !term.Selector.Matches(labels.Set(pod.Labels)) {
		return false
	}
	var namespaceLabels labels.Set
	if namespace, err := f.informers.Core().V1().Namespaces().Lister().Get(pod.Namespace); err == nil {
		namespaceLabels = namespace.Labels
	}
	return term.Matches(pod, namespaceLabels)
}
