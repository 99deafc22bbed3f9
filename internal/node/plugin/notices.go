package plugin

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"
)

// repeatAfter keeps a lasting notice visible: Events expire after an hour.
const repeatAfter = 45 * time.Minute

// notice is something that an operator should know.
type notice struct {
	reason, message string
}

// notices reports to the log, and as Events on the Node.
type notices struct {
	logger   klog.Logger
	recorder record.EventRecorder
	node     *corev1.ObjectReference
	standing map[notice]time.Time
}

func newNotices(ctx context.Context, client kubernetes.Interface, node string) *notices {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: client.CoreV1().Events("")})
	return &notices{
		logger:   klog.FromContext(ctx),
		recorder: broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: "kerf-plugin", Host: node}),
		// kubectl describe finds a node's Events by this UID, as the kubelet sets it.
		node: &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node, UID: types.UID(node)},
	}
}

// raise reports something that has happened.
func (n *notices) raise(what notice) {
	n.logger.Info(what.message, "reason", what.reason)
	n.recorder.Event(n.node, corev1.EventTypeWarning, what.reason, what.message)
}

// raiseOn reports something that has happened to a pod.
func (n *notices) raiseOn(pod *corev1.ObjectReference, what notice) {
	n.logger.Info(what.message, "reason", what.reason, "pod", klog.KRef(pod.Namespace, pod.Name))
	n.recorder.Event(pod, corev1.EventTypeWarning, what.reason, what.message)
}

// keep reports those of the standing notices that are new. It is for one goroutine.
func (n *notices) keep(current []notice) {
	standing := map[notice]time.Time{}
	for _, what := range current {
		if _, listed := standing[what]; listed {
			continue
		}
		standing[what] = n.standing[what]
		if time.Since(standing[what]) > repeatAfter {
			n.raise(what)
			standing[what] = time.Now()
		}
	}
	n.standing = standing
}
