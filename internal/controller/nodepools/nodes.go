package nodepools

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	quotautil "k8s.io/apiserver/pkg/quota/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// stage is how far a pool's node has come. Those after starting are the values of InServiceLabel.
type stage string

const (
	starting  stage = ""
	inService stage = "true"
	overdue   stage = "false"
)

// node is what the caches know of one. Its maps are theirs, and must not be changed.
type node struct {
	*metav1.PartialObjectMetadata
	stage stage
	// offers says that the plugin is ready, as it has been since offersSince.
	offers      bool
	offersSince time.Time
	gpus        []v1alpha1.GPUStatus
	claims      []v1alpha1.Allocation
	holdsClaims bool
}

// readNodes gives each pool its nodes, the oldest first. Pools may overlap.
func (s *round) readNodes(ctx context.Context) error {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if err := s.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	slices.SortFunc(list.Items, func(a, b metav1.PartialObjectMetadata) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	emptySince := map[string]time.Time{}
	for i := range list.Items {
		n, timeout := &node{PartialObjectMetadata: &list.Items[i]}, time.Duration(0)
		for _, p := range s.pools {
			if labels.ValidatedSetSelector(p.Spec.NodeSelector).Matches(labels.Set(n.Labels)) {
				p.nodes, timeout = append(p.nodes, n), max(timeout, p.launchTimeout())
			}
		}
		if timeout == 0 {
			if n.Labels[v1alpha1.InServiceLabel] != "" {
				s.strays = append(s.strays, n)
			}
			continue
		}
		if err := s.readGPUNode(ctx, n, timeout); err != nil {
			return err
		}
		if n.offers && !n.holdsClaims {
			emptySince[n.Name] = cmp.Or(s.emptySince[n.Name], s.at)
		}
	}
	s.emptySince = emptySince
	return nil
}

func (s *round) readGPUNode(ctx context.Context, n *node, timeout time.Duration) error {
	var gpuNode v1alpha1.GPUNode
	if err := s.client.Get(ctx, client.ObjectKey{Name: n.Name}, &gpuNode, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return err
	}
	n.gpus, n.claims, n.holdsClaims = gpuNode.Status.GPUs, gpuNode.Spec.Allocations, len(gpuNode.Spec.Allocations) > 0
	if ready := meta.FindStatusCondition(gpuNode.Status.Conditions, v1alpha1.NodeReady); ready != nil && ready.Status == metav1.ConditionTrue {
		n.offers, n.offersSince = len(n.gpus) > 0, ready.LastTransitionTime.Time
	}
	switch n.stage = stage(n.Labels[v1alpha1.InServiceLabel]); {
	case n.offers:
		n.stage = inService
	case n.stage == starting && s.at.Sub(n.CreationTimestamp.Time) > timeout:
		n.stage = overdue
	}
	return nil
}

// wholeNode is a node as the API server has it.
type wholeNode struct {
	corev1.Node
	slices []resourceapi.ResourceSlice
	pods   []corev1.Pod
}

// readNode returns nil for one that is gone.
func (s *round) readNode(ctx context.Context, name string) (*wholeNode, error) {
	var (
		read wholeNode
		pool resourceapi.ResourceSliceList
		pods corev1.PodList
	)
	if err := s.server.Get(ctx, client.ObjectKey{Name: name}, &read.Node); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if err := errors.Join(
		s.server.List(ctx, &pool, client.MatchingFields{resourceapi.ResourceSliceSelectorDriver: s.Driver, resourceapi.ResourceSliceSelectorNodeName: name}),
		s.server.List(ctx, &pods, client.MatchingFields{"spec.nodeName": name}),
	); err != nil {
		return nil, err
	}
	read.slices, read.pods = pool.Items, pods.Items
	return &read, nil
}

func (n *wholeNode) requestsOf(counts func(*corev1.Pod) bool) (requests corev1.ResourceList) {
	for i := range n.pods {
		if pod := &n.pods[i]; !podstate.Ended(pod) && counts(pod) {
			requests = quotautil.Add(requests, fleet.PodRequests(pod))
		}
	}
	return requests
}

// isLeaving says that the node takes no more pods, whatever they tolerate.
func (n *wholeNode) isLeaving() bool {
	return n.DeletionTimestamp != nil || n.Spec.Unschedulable || slices.ContainsFunc(n.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == "karpenter.sh/disrupted" || t.Key == "ToBeDeletedByClusterAutoscaler"
	})
}
