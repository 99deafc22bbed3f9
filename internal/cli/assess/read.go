package assess

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// Cluster is what an assessment keeps of the nodes and pods.
type Cluster struct {
	unlabelled Unlabelled
	nodes      []*node
	byName     map[string]*node
	boards     map[string]*board
	// pods are those on GPU nodes that do not belong to their node.
	pods    []*pod
	waiting Waiting
	rules   rules
	// published says that the DRA driver has a ResourceSlice.
	published bool
}

// Read lists nodes and pods. It also asks for one ResourceSlice of the driver, and does without.
func Read(ctx context.Context, client kubernetes.Interface, driver string, unlabelled Unlabelled, progress func()) (*Cluster, error) {
	c := newCluster(unlabelled)
	if err := snapshot.Each(ctx, client.CoreV1().Nodes().List, metav1.ListOptions{}, func(n *corev1.Node) { c.addNode(n); progress() }); err != nil {
		return nil, fmt.Errorf("list the nodes: %w", err)
	}
	unended := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	if err := snapshot.Each(ctx, client.CoreV1().Pods(metav1.NamespaceAll).List, unended, func(p *corev1.Pod) { c.addPod(p); progress() }); err != nil {
		return nil, fmt.Errorf("list the pods of all namespaces: %w", err)
	}
	one := metav1.ListOptions{Limit: 1, FieldSelector: resourceapi.ResourceSliceSelectorDriver + "=" + driver}
	published, err := client.ResourceV1().ResourceSlices().List(ctx, one)
	c.published = err == nil && len(published.Items) > 0
	c.finish()
	return c, ctx.Err()
}

func newCluster(unlabelled Unlabelled) *Cluster {
	return &Cluster{unlabelled: unlabelled, byName: map[string]*node{}, boards: map[string]*board{}, rules: newRules()}
}

func (c *Cluster) addNode(object *corev1.Node) {
	n := newNode(object)
	n.index = len(c.nodes)
	if offer, has := offerOf(object); has {
		n.equip(offer, c.boardOf(object, offer))
	}
	c.nodes, c.byName[n.Name] = append(c.nodes, n), n
}

func (c *Cluster) addPod(object *corev1.Pod) {
	if podstate.Ended(object) {
		return
	}
	requests := requestsOf(object)
	if object.Spec.NodeName == "" {
		if object.DeletionTimestamp == nil {
			c.waiting.add(requests)
		}
		return
	}
	home := c.byName[object.Spec.NodeName]
	if home == nil {
		return
	}
	p := newPod(object, requests, home)
	c.rules.add(p, object)
	if hasClaims(object) {
		// Without the plugin's GPUs it may well have a DRA driver's, whose pods need its CPUs.
		home.takesClaims, home.closed = true, home.closed || home.board == nil
	}
	if home.board == nil || len(p.needs) == 0 && belongsToNode(object) {
		home.fixtures = append(home.fixtures, p)
		return
	}
	if belongsToNode(object) || hasClaims(object) {
		home.kept = cmp.Or(home.kept, keptByPod)
	}
	p.index, c.pods = len(c.pods), append(c.pods, p)
}

// finish does what needs all of the pods.
func (c *Cluster) finish() {
	all := slices.Clone(c.pods)
	for _, n := range c.nodes {
		all = append(all, n.fixtures...)
	}
	c.rules.match(all)
}

// gpuNodes are those whose GPUs the device plugin offers.
func (c *Cluster) gpuNodes() []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return n.board == nil })
}

// UsesDRA says that a DRA driver, Kerf or NVIDIA's, serves some of the GPUs.
func (c *Cluster) UsesDRA() bool {
	return c.published || slices.ContainsFunc(c.nodes, func(n *node) bool { return n.unoffered && n.takesClaims })
}

// HasGPUs says that the device plugin offers some.
func (c *Cluster) HasGPUs() bool { return len(c.boards) > 0 }
