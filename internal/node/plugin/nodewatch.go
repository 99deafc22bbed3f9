package plugin

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/incluster"
	"github.com/kerf-gpu/kerf/internal/node/wake"
)

// firstLookTimeout bounds how long a silent API server keeps the GPUs waiting.
const firstLookTimeout = 3 * time.Second

// nodeWatch follows the Node, whose labels announce a driver upgrade.
type nodeWatch struct {
	latest  atomic.Pointer[error]
	changes wake.Signal
}

func (w *nodeWatch) see(node *corev1.Node) {
	w.latest.Store(new(upgradeIn(node.Labels)))
	w.changes.Send()
}

func (w *nodeWatch) upgrade() error {
	return *w.latest.Load()
}

// watchNode also tells the publisher which Node owns the slices. It assumes
// that there is no upgrade while the API server does not answer.
func (n *node) watchNode(ctx context.Context) *nodeWatch {
	w := &nodeWatch{changes: wake.New()}
	see := func(node *corev1.Node) {
		if node == nil {
			n.publisher.SetOwner("")
			return
		}
		w.see(node)
		n.seeDrains(node)
		n.publisher.SetOwner(node.UID)
	}
	firstLook, cancel := context.WithTimeout(ctx, firstLookTimeout)
	defer cancel()
	object, err := n.client.CoreV1().Nodes().Get(firstLook, n.options.NodeName, metav1.GetOptions{})
	if err != nil {
		object = &corev1.Node{}
	}
	see(object)
	go incluster.Follow(ctx, n.client.CoreV1().RESTClient(), "nodes", n.options.NodeName, see)
	return w
}
