package plugin

import (
	"context"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/tools/cache"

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
	see := func(object any) {
		node := object.(*corev1.Node)
		w.see(node)
		n.publisher.SetOwner(node.UID)
	}
	firstLook, cancel := context.WithTimeout(ctx, firstLookTimeout)
	defer cancel()
	object, err := n.client.CoreV1().Nodes().Get(firstLook, n.options.NodeName, metav1.GetOptions{})
	if err != nil {
		object = &corev1.Node{}
	}
	see(object)
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(n.client.CoreV1().RESTClient(), "nodes", "", fields.OneTermEqualSelector("metadata.name", n.options.NodeName)),
		ObjectType:    &corev1.Node{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    see,
			UpdateFunc: func(_, object any) { see(object) },
			DeleteFunc: func(any) { n.publisher.SetOwner("") },
		},
	})
	go informer.RunWithContext(ctx)
	return w
}
