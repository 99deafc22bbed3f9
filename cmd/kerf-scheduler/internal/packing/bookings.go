package packing

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/incluster"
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
	api, err := incluster.KerfClient(cluster)
	if err != nil {
		return err
	}
	go incluster.Follow(ctx, api, "gpuconsolidations", v1alpha1.ConsolidationName, func(plan *v1alpha1.GPUConsolidation) {
		b.note(ptr.Deref(plan, v1alpha1.GPUConsolidation{}).Status)
	})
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
