package assess

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// pod is what is kept of one that is bound to a node and has not ended.
type pod struct {
	index           int
	namespace, name string
	labels          labels.Set
	home            *node

	resources placement.Resources
	// scalars are all else that it takes of a node, its place among the pods included.
	scalars []scalar
	needs   []need
	// gpus is what its needs add up to.
	gpus float64
	constraints
}

type scalar struct {
	name   corev1.ResourceName
	amount int64
}

// requestsOf counts init containers, sidecars, overhead and resizes as the scheduler does.
func requestsOf(object *corev1.Pod) corev1.ResourceList {
	return resourcehelper.PodRequests(object, resourcehelper.PodResourcesOptions{UseStatusResources: true})
}

func newPod(object *corev1.Pod, requests corev1.ResourceList, home *node) *pod {
	p := &pod{
		namespace: object.Namespace, name: object.Name, labels: object.Labels, home: home,
		resources: fleet.ResourcesOf(requests), scalars: []scalar{{corev1.ResourcePods, 1}},
	}
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		switch amount := requests[name]; {
		case amount.Sign() <= 0 || name == corev1.ResourceCPU || name == corev1.ResourceMemory:
		case isGPU(name) && home.board != nil:
			n, gpus := home.needsOf(name, amount.Value())
			p.needs, p.gpus = append(p.needs, n), p.gpus+gpus
		default:
			p.scalars = append(p.scalars, scalar{name, amount.Value()})
		}
	}
	return p
}

// belongsToNode is true of a DaemonSet's pod and of a static one, which come and go with their node.
func belongsToNode(object *corev1.Pod) bool {
	_, static := object.Annotations[corev1.MirrorPodAnnotationKey]
	owner := metav1.GetControllerOf(object)
	return static || owner != nil && owner.Kind == "DaemonSet"
}

func hasClaims(object *corev1.Pod) bool {
	return len(object.Spec.ResourceClaims) > 0 || object.Status.ExtendedResourceClaimStatus != nil
}

// Waiting are the pods that ask for GPUs and have no node.
type Waiting struct {
	Pods int `json:"pods"`
	// Devices are GPUs, partitions or replicas, whichever the pods ask for.
	Devices int64 `json:"devices"`
}

func (w *Waiting) add(requests corev1.ResourceList) {
	before := w.Devices
	for name, amount := range requests {
		if isGPU(name) {
			w.Devices += amount.Value()
		}
	}
	if w.Devices > before {
		w.Pods++
	}
}
