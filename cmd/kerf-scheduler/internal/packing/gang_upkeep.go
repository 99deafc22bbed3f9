package packing

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/klog/v2"
	apipod "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/util"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const (
	upkeepInterval = time.Second
	// vacancyTime covers the first back-offs of a Job.
	vacancyTime = time.Minute
	// partialTime is how long a gang whose start was cut short has to become whole.
	partialTime = 30 * time.Second
	// recentStart tells such a gang from one that has run.
	recentStart = 10 * time.Minute
)

// vacancy is the place of a member that has gone, kept for its replacement.
type vacancy struct {
	node string
	placement.Resources
	results  []resourceapi.DeviceRequestAllocationResult
	priority int32
	until    time.Time
}

// watchMembers must be called before the scheduler's informers start.
func (l *ledger) watchMembers() error {
	_, err := l.handle.SharedInformerFactory().Core().V1().Pods().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{DeleteFunc: func(object any) {
		if pod, known := object.(*corev1.Pod); known && pod.Spec.SchedulerName == l.handle.ProfileName() {
			l.noteGone(pod)
		}
	}})
	return err
}

// noteGone reads the member's claims, which are freed only after it.
func (l *ledger) noteGone(pod *corev1.Pod) {
	key, marked := l.keyOf(pod)
	if !marked {
		return
	}
	v := vacancy{node: pod.Spec.NodeName, Resources: fleet.ResourcesOf(fleet.PodRequests(pod)), priority: corev1helpers.PodPriority(pod), until: time.Now().Add(vacancyTime)}
	names, _ := podstate.ClaimNames(pod)
	for _, name := range names {
		if claim, err := l.handle.SharedDRAManager().ResourceClaims().Get(pod.Namespace, name); err == nil {
			v.results = append(v.results, fleet.Held(claim)...)
		}
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if r := l.recordOf(key); v.node != "" && lacksMembers(l.gangOf(r)) {
		r.vacancies = append(r.vacancies, v)
	} else if r.retryAt.IsZero() {
		// The rest may fit without it.
		r.retryAt = time.Now()
	}
}

func lacksMembers(g *gangs.Gang) bool { return len(g.Placed) > 0 && g.Needed() > 0 }

// keepUp ends what has run out, and retries the gangs that are due.
func (l *ledger) keepUp(ctx context.Context) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	now := time.Now()
	for key, r := range l.records {
		g := l.gangOf(r)
		before := len(r.vacancies)
		if r.vacancies = slices.DeleteFunc(r.vacancies, func(v vacancy) bool { return now.After(v.until) || !lacksMembers(g) }); len(r.vacancies) < before {
			l.unblock()
		}
		l.checkBooking(r, g, now)
		if r.tried {
			l.checkWhole(ctx, r, g, now)
		}
		if ready := g.Ready(); !r.retryAt.IsZero() && !now.Before(r.retryAt) && len(ready) > 0 {
			r.retryAt, r.refusal = time.Time{}, nil
			l.activate(ready...)
		}
		if len(g.Waiting)+len(r.reserved)+len(r.vacancies) == 0 {
			l.book(r, nil)
			delete(l.records, key)
		}
	}
}

func (l *ledger) checkBooking(r *gangRecord, g *gangs.Gang, now time.Time) {
	const calledOff = "some members did not take their places, and the gang will be tried again"
	if r.booking == nil {
		// All seats are taken, and yet too few, as a member has gone meanwhile.
		if r.atPermit.Len() > 0 && now.Sub(r.reservedAt) > 2*upkeepInterval {
			l.abortAndPause(r, calledOff)
		}
		return
	}
	waiting, lost := podSetOf(g.Waiting), false
	for uid := range r.booking.seats {
		lost = lost || !waiting[uid]
	}
	switch {
	case !lost && now.Before(r.booking.until):
	case r.booking.isFor(starting):
		l.abortAndPause(r, calledOff)
	default:
		l.book(r, nil)
		r.retryAt = now
	}
}

// checkWhole evicts the bound members of a gang whose start was cut short, as by a restart, and that cannot be completed.
func (l *ledger) checkWhole(ctx context.Context, r *gangRecord, g *gangs.Gang, now time.Time) {
	bound := gangs.New(r.key, l.Declaration(r.key), l.Pods(r.key))
	if len(bound.Placed) == 0 {
		r.whole = false
	} else if bound.Min > 0 && bound.Needed() == 0 {
		r.whole, r.aborts = true, 0
	}
	startedAt, cutShort := wasCutShort(bound)
	switch {
	case r.whole || !cutShort:
		r.partialSince = time.Time{}
	case r.partialSince.IsZero() && now.Sub(startedAt) < recentStart:
		r.partialSince = now
	case r.partialSince.IsZero() || now.Sub(r.partialSince) < partialTime:
	case g.Needed() > 0 && !r.booking.isFor(starting) && !r.booking.isFor(preempting):
		r.partialSince = time.Time{}
		go l.evictPartial(ctx, bound)
	}
}

// wasCutShort says that a member which existed when the first was bound is still needed. A replacement is younger than that.
func wasCutShort(g *gangs.Gang) (startedAt time.Time, _ bool) {
	if !lacksMembers(g) || len(g.Waiting) == 0 {
		return startedAt, false
	}
	boundAt := func(pod *corev1.Pod) time.Time {
		return podstate.Condition(pod, corev1.PodScheduled).LastTransitionTime.Time
	}
	startedAt = boundAt(slices.MinFunc(g.Placed, func(a, b *corev1.Pod) int { return boundAt(a).Compare(boundAt(b)) }))
	return startedAt, !g.Oldest().CreationTimestamp.After(startedAt)
}

func (l *ledger) evictPartial(ctx context.Context, g *gangs.Gang) {
	const reason, message = "GangIncomplete", "The start of its gang was cut short, and the other members have found no place"
	client := l.handle.ClientSet()
	for _, pod := range g.Placed {
		status := pod.Status.DeepCopy()
		apipod.UpdatePodCondition(status, &corev1.PodCondition{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason, Message: message})
		err := util.PatchPodStatus(ctx, client, pod.Name, pod.Namespace, &pod.Status, status)
		if err == nil {
			err = client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
		}
		if err != nil {
			l.logger.Error(err, "Cannot evict a member of an incomplete gang, and will try again", "pod", klog.KObj(pod))
			continue
		}
		l.logger.Info("Evicted a pod", "pod", klog.KObj(pod), "gang", g.String(), "reason", message)
		l.handle.EventRecorder().Eventf(pod, nil, corev1.EventTypeWarning, reason, "Evicting", message)
	}
}
