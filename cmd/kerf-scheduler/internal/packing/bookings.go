package packing

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// step is the moves that the controller has under way.
type step struct {
	moves []v1alpha1.RecentMove
	// until ends the bookings even if the controller has gone.
	until time.Time
}

// bookings watches the GPUConsolidation, for the devices that it keeps for the replacements of
// moved pods. Scheduling never waits for it.
type bookings struct {
	step  atomic.Pointer[step]
	mutex sync.Mutex
	// held are the pods that were refused while a step had devices booked. They are tried again when it changes.
	held map[string]heldPod
}

type heldPod struct {
	pod   *corev1.Pod
	by    *step
	until time.Time
}

func (b *bookings) watch(ctx context.Context, cluster *rest.Config) error {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return err
	}
	config := rest.CopyConfig(cluster)
	config.APIPath, config.ContentConfig = "/apis", rest.ContentConfig{
		GroupVersion: &v1alpha1.GroupVersion, ContentType: runtime.ContentTypeJSON, NegotiatedSerializer: serializer.NewCodecFactory(scheme).WithoutConversion(),
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return err
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, "gpuconsolidations", metav1.NamespaceAll, fields.OneTermEqualSelector(metav1.ObjectNameField, v1alpha1.ConsolidationName)),
		ObjectType:    &v1alpha1.GPUConsolidation{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { b.note(object.(*v1alpha1.GPUConsolidation).Status) },
			UpdateFunc: func(_, object any) { b.note(object.(*v1alpha1.GPUConsolidation).Status) },
			DeleteFunc: func(any) { b.step.Store(nil) },
		},
	})
	go informer.RunWithContext(ctx)
	return nil
}

func (b *bookings) note(status v1alpha1.GPUConsolidationStatus) {
	if status.InProgress == nil {
		b.step.Store(nil)
		return
	}
	s := &step{until: status.InProgress.BoundBy.Time}
	for _, move := range status.RecentMoves {
		waits := move.Outcome == v1alpha1.MoveWaiting
		if waits {
			s.until = status.InProgress.ReadyBy.Time
		}
		if (waits || move.Outcome == v1alpha1.MoveInProgress) && move.Booking != nil {
			s.moves = append(s.moves, move)
		}
	}
	b.step.Store(s)
}

// current is nil while no step is under way.
func (b *bookings) current(now time.Time) *step {
	if s := b.step.Load(); s != nil && now.Before(s.until) {
		return s
	}
	return nil
}

// hold has a pod tried again when the step changes, and no later than a given time.
func (b *bookings) hold(pod *corev1.Pod, by *step, until time.Time) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.held == nil {
		b.held = map[string]heldPod{}
	}
	b.held[string(pod.UID)] = heldPod{pod, by, until}
}

func (b *bookings) release(now time.Time) map[string]*corev1.Pod {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	due := map[string]*corev1.Pod{}
	for uid, h := range b.held {
		if h.by != b.current(now) || !now.Before(h.until) {
			due[uid] = h.pod
			delete(b.held, uid)
		}
	}
	return due
}
