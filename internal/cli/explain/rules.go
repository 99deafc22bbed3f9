package explain

import (
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	scheduling "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

const (
	dropSelector = "Drop the pod's nodeSelector"
	dropAffinity = "Drop the pod's required node affinity"
)

// rule keeps a pod off some nodes.
type rule struct {
	// text describes the nodes that pass, and remedy how to lift the rule, if that can be done.
	text, remedy string
	admits       func(*node) bool
	// resource is set if the rule is that a node has enough of it left.
	resource corev1.ResourceName
}

func admitted(rules []rule, nodes []*node) []*node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *node) bool {
		return slices.ContainsFunc(rules, func(r rule) bool { return !r.admits(n) })
	})
}

// pinnedBy is the rule of a claim that is already allocated.
func pinnedBy(c *resourceapi.ResourceClaim) rule {
	return rule{text: fmt.Sprintf("where claim %s is allocated", c.Name), admits: func(n *node) bool {
		selector := c.Status.Allocation.NodeSelector
		if selector == nil {
			return true
		}
		matches, _ := scheduling.MatchNodeSelectorTerms(n.Node, selector) // A bad term matches nothing.
		return matches
	}}
}

// rulesOf returns what the scheduler checks of a node's name, labels and taints.
func (w *World) rulesOf(pod *corev1.PodSpec) (rules []rule) {
	if pod.NodeName != "" {
		return []rule{{text: "named " + pod.NodeName, admits: func(n *node) bool { return n.Name == pod.NodeName }}}
	}
	if !w.labelled {
		return nil
	}
	matching := func(selector map[string]string, affinity *corev1.Affinity) func(*node) bool {
		required := nodeaffinity.NewRequiredNodeAffinity(selector, affinity)
		return func(n *node) bool {
			matches, _ := required.Match(n.Node) // A bad term matches nothing.
			return matches
		}
	}
	tolerates := func(taint corev1.Taint) bool {
		return scheduling.TolerationsTolerateTaint(logr.Discard(), pod.Tolerations, &taint, true)
	}
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	rules = []rule{
		{text: "with a Node object", admits: func(n *node) bool { return n.registered }},
		{text: "with the labels " + labels.Set(pod.NodeSelector).String(), remedy: dropSelector, admits: matching(pod.NodeSelector, nil)},
		{text: "that match the required node affinity", remedy: dropAffinity, admits: matching(nil, pod.Affinity)},
		{text: "not cordoned", remedy: "Uncordon the node", admits: func(n *node) bool { return !n.Spec.Unschedulable || tolerates(cordon) }},
	}
	var keys []string
	bars := func(t corev1.Taint) bool {
		return t.Key != cordon.Key && t.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(t)
	}
	for _, n := range w.nodes {
		for _, taint := range n.Spec.Taints {
			if !bars(taint) || slices.Contains(keys, taint.Key) {
				continue
			}
			keys = append(keys, taint.Key)
			rules = append(rules, rule{
				text:   "without the taint " + taint.Key,
				remedy: fmt.Sprintf("Give the pod the toleration {key: %s, operator: Exists}", taint.Key),
				admits: func(n *node) bool {
					return !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == taint.Key && bars(t) })
				},
			})
		}
	}
	return rules
}

// nodeSteps counts the nodes with GPUs that each rule leaves. It is empty if all are left.
func (w *World) nodeSteps(rules []rule) []Step {
	nodes := w.nodesOf(w.everythingOn(w.nodes))
	steps := []Step{{Kind: AllStep, Text: "with GPUs", Left: len(nodes)}}
	for i, r := range rules {
		if left := admitted(rules[i:i+1], nodes); len(left) < len(nodes) {
			steps, nodes = append(steps, Step{Kind: NodeStep, Text: r.text, Left: len(left)}), left
		}
	}
	if len(steps) == 1 {
		return []Step{}
	}
	return steps
}
