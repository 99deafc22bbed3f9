package packing

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/incluster"
)

const (
	consolidations = "gpuconsolidations"
	// firstLookTimeout bounds how long a silent API server delays the start.
	firstLookTimeout = 10 * time.Second
)

// step is the moves that the controller has under way.
type step struct {
	moves []v1alpha1.RecentMove
	// until ends the bookings even if the controller has gone.
	until time.Time
}

// bookings watches the GPUConsolidation, for the devices that it keeps for the replacements of
// moved pods. Scheduling goes on without one.
type bookings struct {
	step atomic.Pointer[step]
	// emptying is the node that is being emptied over several steps.
	emptying atomic.Pointer[emptying]
	mutex    sync.Mutex
	// held are the pods that were refused while a step had devices booked. They are tried again when it changes.
	held map[string]heldPod
}

type emptying struct {
	node string
	// until ends it even if the controller has gone.
	until time.Time
}

type heldPod struct {
	pod   *corev1.Pod
	by    *step
	until time.Time
}

func (b *bookings) watch(ctx context.Context, cluster *rest.Config) error {
	api, err := incluster.KerfClient(cluster)
	if err != nil {
		return err
	}
	// A scheduler that restarts during a step must know its bookings before it places a pod.
	var first v1alpha1.GPUConsolidationList
	named := fields.OneTermEqualSelector(metav1.ObjectNameField, v1alpha1.ConsolidationName)
	err = api.Get().Resource(consolidations).Param("fieldSelector", named.String()).Timeout(firstLookTimeout).Do(ctx).Into(&first)
	if err == nil && len(first.Items) > 0 {
		b.note(first.Items[0].Status)
	}
	go incluster.Follow(ctx, api, consolidations, v1alpha1.ConsolidationName, func(plan *v1alpha1.GPUConsolidation) {
		b.note(ptr.Deref(plan, v1alpha1.GPUConsolidation{}).Status)
	})
	return nil
}

func (b *bookings) note(status v1alpha1.GPUConsolidationStatus) {
	e := &emptying{node: status.Emptying, until: status.StaleAt.Time}
	if step := status.InProgress; step != nil && step.ReadyBy.After(e.until) {
		e.until = step.ReadyBy.Time
	}
	b.emptying.Store(e)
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

// nodeBeingEmptied is empty if there is none.
func (b *bookings) nodeBeingEmptied(now time.Time) string {
	if e := b.emptying.Load(); e != nil && now.Before(e.until) {
		return e.node
	}
	return ""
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
