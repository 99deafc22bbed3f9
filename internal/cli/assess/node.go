package assess

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// KeptReason says why a node and its pods stay as they are in every figure.
type KeptReason string

const (
	keptUnavailable  KeptReason = "unavailable"
	keptUnreadable   KeptReason = "unreadable"
	keptControlPlane KeptReason = "controlPlane"
	keptByPod        KeptReason = "podCannotMove"
)

// node is any node. Its board is nil unless the device plugin offers GPUs on it.
type node struct {
	// Node has only what pods select by, and the resources.
	*corev1.Node
	index int
	offer offer
	board *board
	// gpus are paid for, and the healthy ones can take pods.
	gpus, healthy int
	// unoffered is set if labels tell of GPUs that the device plugin does not offer.
	unoffered, takesClaims bool
	kept                   KeptReason
	// closed says that it takes no pod from another node.
	closed bool
	// fixtures are the pods that no plan moves: a GPU node's daemons, and all on other nodes.
	fixtures []*pod
}

func newNode(object *corev1.Node) *node {
	n := &node{Node: &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: object.Name, Labels: object.Labels},
		Spec:       corev1.NodeSpec{Taints: object.Spec.Taints},
		Status:     corev1.NodeStatus{Capacity: object.Status.Capacity, Allocatable: object.Status.Allocatable},
	}}
	_, controls := object.Labels["node-role.kubernetes.io/control-plane"]
	switch {
	case object.Spec.Unschedulable || !podstate.NodeReady(object):
		n.kept, n.closed = keptUnavailable, true
	case controls:
		n.kept = keptControlPlane
	}
	if _, offered := offerOf(object); !offered {
		n.unoffered = object.Labels["nvidia.com/gpu.present"] == "true" || object.Labels[productLabel] != "" || object.Labels[gkeLabel] != ""
		// Its CPUs and memory are for the pods of those GPUs.
		n.closed = n.closed || n.unoffered
	}
	return n
}

func (n *node) equip(o offer, b *board) {
	o.node = n.Node
	n.offer, n.board = o, b
	n.gpus, n.healthy = o.count(b)
	if n.gpus > mostGPUs {
		n.healthy = 0
		n.keep(keptUnreadable)
	} else if n.healthy == 0 {
		n.keep(keptUnavailable)
	}
	for name, amount := range n.Status.Capacity {
		if !isGPU(name) || amount.IsZero() {
			continue
		}
		// Kerf's placement must know a partition, and has no form for a replica of one.
		u := o.unitOf(name)
		if _, known := b.profile(u.profile); u.profile != "" && (!known || u.replicas > 1) {
			n.keep(keptUnreadable)
		}
	}
}

func (n *node) keep(reason KeptReason) { n.kept, n.closed = cmp.Or(n.kept, reason), true }

// needsOf returns what some of a resource stands for here, and how many GPUs that is.
func (n *node) needsOf(name corev1.ResourceName, amount int64) (need, float64) {
	u, count := n.offer.unitOf(name), int(min(amount, 1<<20))
	switch {
	case u.profile != "" || u.replicas == 1:
		s := size{profile: u.profile}
		return need{s, count}, n.board.fraction(s) * float64(count) / float64(u.replicas)
	case count < u.replicas:
		return need{size{replica: max(1, parts*int64(count)/int64(u.replicas))}, 1}, float64(count) / float64(u.replicas)
	}
	return need{count: (count + u.replicas - 1) / u.replicas}, float64(count) / float64(u.replicas)
}

// empty is the node with only its fixtures.
func (n *node) empty() *placement.Node {
	total := fleet.ResourcesOf(n.Status.Allocatable)
	state := &placement.Node{Total: total, Free: total}
	for _, p := range n.fixtures {
		state.Free = state.Free.Minus(p.resources)
	}
	if n.board != nil {
		state.GPUs = slices.Repeat([]placement.GPUState{n.board.hardware.Empty()}, n.healthy)
	}
	return state
}
