package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// podRequests is what pods take of the nodes' CPU, memory and other resources.
type podRequests struct {
	// known is false if the pods could not be read. The nodes then count as empty.
	known  bool
	byNode map[string]corev1.ResourceList
	byPod  map[types.UID]corev1.ResourceList
}

func one() resource.Quantity { return *resource.NewQuantity(1, resource.DecimalSI) }

// plus returns a new list.
func plus(lists ...corev1.ResourceList) corev1.ResourceList {
	sum := corev1.ResourceList{}
	for _, list := range lists {
		for name, amount := range list {
			total := sum[name]
			total.Add(amount)
			sum[name] = total
		}
	}
	return sum
}

// resourcesOf returns what a pod takes of a node, but for what a class serves.
func (cl *Cluster) resourcesOf(pod *corev1.Pod) corev1.ResourceList {
	if pod == nil {
		return nil
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true})
	maps.DeleteFunc(requests, func(name corev1.ResourceName, amount resource.Quantity) bool {
		return amount.IsZero() || cl.extended[name] != nil
	})
	requests[corev1.ResourcePods] = one()
	return requests
}

func (cl *Cluster) readPods(ctx context.Context) error {
	if cl.pods != nil {
		return nil
	}
	cl.pods = &podRequests{byNode: map[string]corev1.ResourceList{}, byPod: map[types.UID]corev1.ResourceList{}}
	if cl.client == nil || !cl.NodesKnown {
		return nil
	}
	options := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed,spec.nodeName!="}
	err := snapshot.Each(ctx, cl.client.CoreV1().Pods(metav1.NamespaceAll).List, options, func(pod *corev1.Pod) {
		requests := cl.resourcesOf(pod)
		cl.pods.byNode[pod.Spec.NodeName] = plus(cl.pods.byNode[pod.Spec.NodeName], requests)
		if len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil {
			cl.pods.byPod[pod.UID] = requests
		}
	})
	if cl.pods.known = err == nil; apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// shortOf names a resource of which a node has too little, once the pods of some claims have left.
func (cl *Cluster) shortOf(n *Node, wanted corev1.ResourceList, leaving []*resourceapi.ResourceClaim) corev1.ResourceName {
	if n.Status.Allocatable.Pods().IsZero() || cl.pods == nil {
		return ""
	}
	have, gone := n.Status.Allocatable, map[types.UID]bool{}
	for _, c := range leaving {
		for _, consumer := range c.Status.ReservedFor {
			if podstate.IsPod(consumer) && !gone[consumer.UID] {
				have, gone[consumer.UID] = plus(have, cl.pods.byPod[consumer.UID]), true
			}
		}
	}
	return shortIn(have, cl.pods.byNode[n.Name], wanted)
}

// shortIn names a resource of which too little is left. A node that allows no pod has not said what it has.
func shortIn(have, used, wanted corev1.ResourceList) corev1.ResourceName {
	if have.Pods().IsZero() {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		needed := wanted[name].DeepCopy()
		if needed.Add(used[name]); needed.Cmp(have[name]) > 0 {
			return name
		}
	}
	return ""
}

// addResourceRules keeps a pod that needs a node off those that are too full for it.
func (cl *Cluster) addResourceRules(ctx context.Context, d *Demand) error {
	if !d.needsNode() || !d.asksForDevices() {
		return nil
	}
	if err := cl.readPods(ctx); err != nil {
		return err
	}
	// A DaemonSet wants a pod on a full node too. Placing them together finds those.
	if d.Kind == "DaemonSet" {
		return nil
	}
	wanted, open := cl.resourcesOf(d.Pod), admitted(d.NodeRules, cl.nodesOf(cl.AllDevices()))
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		amount := wanted[name]
		r := NodeRule{
			text:     fmt.Sprintf("with %s of %s left", &amount, name),
			Remedy:   fmt.Sprintf("Ask for less %s, or end pods that take it", name),
			admits:   func(n *Node) bool { return cl.shortOf(n, corev1.ResourceList{name: amount}, nil) == "" },
			resource: name,
		}
		if most := largest(open, name); len(open) > 0 && amount.Cmp(most) > 0 {
			r.Remedy = fmt.Sprintf("Ask for less %s: the largest GPU node that is open to it has %s in all", name, &most)
		}
		if name == corev1.ResourcePods {
			r.text, r.Remedy = "with room for another pod", "End a pod, as the node has as many as it allows"
		}
		d.NodeRules = append(d.NodeRules, r)
	}
	return nil
}

// largest is the most of a resource that one of some nodes has for all its pods.
func largest(nodes []*Node, name corev1.ResourceName) (most resource.Quantity) {
	for _, n := range nodes {
		if amount := n.Status.Allocatable[name]; amount.Cmp(most) > 0 {
			most = amount
		}
	}
	return most
}

// needsNode is true for a pod that is yet to be scheduled, or yet to be created.
func (d *Demand) needsNode() bool {
	return d.Pod != nil && (d.Pod.Spec.NodeName == "" || d.Pod.UID == "")
}

// whyNoNode says why a pod's rules leave no node.
func (cl *Cluster) whyNoNode(d *Demand) string {
	for _, r := range d.NodeRules {
		if r.resource != "" && len(d.Nodes) > 0 && d.Nodes[len(d.Nodes)-1].Text == r.text {
			return "of the nodes with GPUs that are open to it, there is none " + r.text
		}
	}
	return "no node with GPUs is open to it"
}
