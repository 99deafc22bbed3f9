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

// NodeRule keeps a pod off some nodes.
type NodeRule struct {
	// text describes the nodes that pass, and Remedy how to lift the rule, if that can be done.
	text, Remedy string
	admits       func(*Node) bool
	// ByLabels is set for the pod's nodeSelector and node affinity.
	ByLabels bool
	// resource is set if the rule is that a node has enough of it left.
	resource corev1.ResourceName
}

// admitted returns the nodes that pass all of some rules.
func admitted(rules []NodeRule, nodes []*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool {
		return slices.ContainsFunc(rules, func(r NodeRule) bool { return !r.admits(n) })
	})
}

// pinnedBy is the rule of a claim that is already allocated.
func pinnedBy(c *resourceapi.ResourceClaim) NodeRule {
	return NodeRule{text: fmt.Sprintf("where claim %s is allocated", c.Name), admits: func(n *Node) bool {
		selector := c.Status.Allocation.NodeSelector
		if selector == nil {
			return true
		}
		matches, _ := scheduling.MatchNodeSelectorTerms(n.Node, selector) // A bad term matches nothing.
		return matches
	}}
}

// rulesOf returns what the scheduler checks of a node's name, labels and taints.
func (cl *Cluster) rulesOf(pod *corev1.PodSpec) (rules []NodeRule) {
	if pod.NodeName != "" {
		return []NodeRule{{text: "named " + pod.NodeName, admits: func(n *Node) bool { return n.Name == pod.NodeName }}}
	}
	if !cl.NodesKnown {
		return nil
	}
	matching := func(selector map[string]string, affinity *corev1.Affinity) func(*Node) bool {
		required := nodeaffinity.NewRequiredNodeAffinity(selector, affinity)
		return func(n *Node) bool {
			matches, _ := required.Match(n.Node) // A bad term matches nothing.
			return matches
		}
	}
	tolerates := func(taint corev1.Taint) bool {
		return scheduling.TolerationsTolerateTaint(logr.Discard(), pod.Tolerations, &taint, true)
	}
	cordon := corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
	rules = []NodeRule{
		{text: "with a Node object", admits: func(n *Node) bool { return n.registered }},
		{text: "with the labels " + labels.Set(pod.NodeSelector).String(), Remedy: "Drop the pod's nodeSelector", ByLabels: true, admits: matching(pod.NodeSelector, nil)},
		{text: "that match the required node affinity", Remedy: "Drop the pod's required node affinity", ByLabels: true, admits: matching(nil, pod.Affinity)},
		{text: "not cordoned", Remedy: "Uncordon the node", admits: func(n *Node) bool { return !n.Spec.Unschedulable || tolerates(cordon) }},
	}
	var keys []string
	bars := func(t corev1.Taint) bool {
		return t.Key != cordon.Key && t.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(t)
	}
	for _, n := range cl.AllNodes {
		for _, taint := range n.Spec.Taints {
			if !bars(taint) || slices.Contains(keys, taint.Key) {
				continue
			}
			keys = append(keys, taint.Key)
			rules = append(rules, NodeRule{
				text:   "without the taint " + taint.Key,
				Remedy: fmt.Sprintf("Give the pod the toleration {key: %s, operator: Exists}", taint.Key),
				admits: func(n *Node) bool {
					return !slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool { return t.Key == taint.Key && bars(t) })
				},
			})
		}
	}
	return rules
}

// nodeSteps counts the nodes with GPUs that each rule leaves. It is empty if all are left.
func (cl *Cluster) nodeSteps(rules []NodeRule) []Step {
	nodes := cl.nodesOf(cl.AllDevices())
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

// ExcludedOnlyBy returns the nodes that fail the demand's rule of that index, and pass its other rules.
func (cl *Cluster) ExcludedOnlyBy(d *Demand, index int) []*Node {
	return slices.DeleteFunc(admitted(slices.Concat(d.NodeRules[:index], d.NodeRules[index+1:]), cl.AllNodes), d.NodeRules[index].admits)
}

// EligibleWith returns the nodes that a demand's pod could use if it had another spec with the same resources.
func (cl *Cluster) EligibleWith(d *Demand, spec *corev1.PodSpec) []*Node {
	rules := cl.rulesOf(spec)
	for _, c := range d.heldClaims {
		rules = append(rules, pinnedBy(c))
	}
	return slices.DeleteFunc(admitted(rules, cl.AllNodes), func(n *Node) bool { return cl.shortOf(n, cl.resourcesOf(d.Pod), nil) != "" })
}
