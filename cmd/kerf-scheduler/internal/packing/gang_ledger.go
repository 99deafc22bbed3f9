package packing

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/cmd/kerf-scheduler/internal/roster"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// ledger is what the scheduler remembers of gangs. None of it outlives a restart, and none needs to.
type ledger struct {
	*roster.Roster
	handle fwk.Handle
	logger klog.Logger

	// mutex is held through each extension point that uses the rest.
	mutex   sync.Mutex
	records map[gangs.Key]*gangRecord
	// blocked were refused while seats were kept from them. They are tried again when any are given up.
	blocked map[string]*corev1.Pod
}

// gangRecord lasts while a gang has waiting members or vacancies.
type gangRecord struct {
	key gangs.Key
	// reserved has the nodes of the members that are assumed, and atPermit those of them that wait for the rest.
	reserved   map[types.UID]string
	atPermit   sets.Set[types.UID]
	reservedAt time.Time
	// booking has the seats of the members that are not reserved yet. It may be nil.
	booking *seatBooking
	// deferred members wait for one that they must be beside.
	deferred  []*corev1.Pod
	vacancies []vacancy
	refusal   *gangRefusal
	// obstructed says that the last member to be tried was refused without a plan.
	obstructed bool
	// aborts counts the starts that have failed in a row.
	aborts int
	// retryAt is when to try again though nothing has changed. It may be zero.
	retryAt time.Time
	// victims have been preempted for the gang, which their pods may not show yet.
	victims podSet
	hold    gang.Headway

	// tried says that this scheduler leads, and whole that it has seen the gang with all its members bound.
	tried, whole bool
	// partialSince is when it was first seen with only some bound.
	partialSince time.Time
}

// gangRefusal spares each member the planning that the first has done.
type gangRefusal struct {
	reason, outlook string
	// members is how many were waiting. One that has been told comes again only after a change in the cluster.
	members int
	told    podSet
	// standsUntil keeps a gang that fails again and again from trying at once.
	standsUntil time.Time
}

func (r *gangRefusal) standsFor(pod *corev1.Pod, g *gangs.Gang) bool {
	return r != nil && (time.Now().Before(r.standsUntil) || !r.told.has(pod) && r.members == len(g.Ready()))
}

func newLedger(ctx context.Context, handle fwk.Handle, members *roster.Roster) *ledger {
	return &ledger{Roster: members, handle: handle, logger: klog.FromContext(ctx), records: map[gangs.Key]*gangRecord{}, blocked: map[string]*corev1.Pod{}}
}

// keyOf leaves out a PodGroup that is no gang and names no level.
func (l *ledger) keyOf(pod *corev1.Pod) (gangs.Key, bool) {
	key, marked := gangs.KeyOf(pod)
	if marked && key.Kind == gangs.Kubernetes {
		declared := l.Declaration(key)
		return key, declared == nil || declared.Min > 0 || declared.Required != ""
	}
	return key, marked
}

func (l *ledger) recordOf(key gangs.Key) *gangRecord {
	if l.records[key] == nil {
		l.records[key] = &gangRecord{key: key, reserved: map[types.UID]string{}, atPermit: sets.New[types.UID](), victims: podSet{}}
	}
	return l.records[key]
}

// gangOf counts reserved members as placed.
func (l *ledger) gangOf(r *gangRecord) *gangs.Gang {
	pods, unbound := l.Pods(r.key), sets.New[types.UID]()
	for i, pod := range pods {
		if node, reserved := r.reserved[pod.UID]; reserved && pod.Spec.NodeName == "" {
			assumed := *pod
			assumed.Spec.NodeName, pods[i] = node, &assumed
			unbound.Insert(pod.UID)
		}
	}
	maps.DeleteFunc(r.reserved, func(uid types.UID, _ string) bool { return !unbound.Has(uid) && !r.atPermit.Has(uid) })
	return gangs.New(r.key, l.Declaration(r.key), pods)
}

// book replaces a gang's booking, with none if that is nil.
func (l *ledger) book(r *gangRecord, booking *seatBooking) {
	old := r.booking
	if r.booking = booking; old != nil && (booking == nil || !slices.Equal(old.nodes(), booking.nodes())) {
		l.unblock()
	}
}

func (l *ledger) unblock() {
	l.activate(slices.Collect(maps.Values(l.blocked))...)
	clear(l.blocked)
}

func (l *ledger) activate(pods ...*corev1.Pod) {
	byUID := map[string]*corev1.Pod{}
	for _, pod := range pods {
		byUID[string(pod.UID)] = pod
	}
	if len(pods) > 0 {
		l.handle.Activate(l.logger, byUID)
	}
}
