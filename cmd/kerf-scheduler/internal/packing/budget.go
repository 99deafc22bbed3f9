package packing

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

const effortKey fwk.StateKey = Name + "/effort"

// What each phase of an attempt may take. No attempt goes through all of them,
// and the longest way stays under a second.
const (
	selectorTime   = 100 * time.Millisecond
	nomineeTime    = 100 * time.Millisecond
	ratingTime     = 100 * time.Millisecond
	filterTime     = 200 * time.Millisecond
	explainTime    = 50 * time.Millisecond
	preemptionTime = 200 * time.Millisecond
	reserveTime    = 200 * time.Millisecond
	// haste divides the time for a search that follows another's costly one.
	haste = 5
)

// effort is the work of one attempt. Its phases follow each other, and only
// within one does anything run in parallel.
type effort struct {
	plugin *Plugin
	pod    *corev1.Pod
	record *podRecord
	// hurried shortens the searches. unrated says that some nodes got no cost.
	hurried, unrated, inGroup bool
	preempting                bool

	phase atomic.Pointer[phase]
	// spent is by the stopwatch, and took by the wall clock, which is what others have waited.
	spent, took time.Duration
	// busyUntil ends the bill of an attempt that the framework ends without a word.
	busyUntil atomic.Pointer[time.Time]
	// struck says that the pod has been parked as too costly.
	settled, struck bool

	// cores admits as many searches as can run, so that each one's time is its own.
	cores       chan struct{}
	beginFilter sync.Once
	// serial admits one search of placement's.
	serial sync.Mutex
	// cutOff says that some work was left undone, and the others what came of nodes' searches.
	cutOff, stalled, decided atomic.Bool
}

type phase struct {
	ctx    context.Context
	stop   context.CancelFunc
	watch  stopwatch
	billed bool
}

// Clone implements fwk.StateData.
func (e *effort) Clone() fwk.StateData { return e }

// effortIn returns nil if another plugin's PreFilter has refused the pod.
func effortIn(state fwk.CycleState) *effort {
	data, _ := state.Read(effortKey)
	e, _ := data.(*effort)
	return e
}

// newEffort starts with no limit and no bill, as reading the cluster is nobody's fault.
func (p *Plugin) newEffort(state fwk.CycleState, pod *corev1.Pod) *effort {
	if last := p.effort; last != nil && !last.settled {
		last.conclude()
	}
	e := &effort{plugin: p, pod: pod, record: p.recordOf(pod), inGroup: state.IsPodGroupSchedulingCycle(), cores: make(chan struct{}, runtime.GOMAXPROCS(0))}
	e.phase.Store(&phase{ctx: context.Background(), stop: func() {}})
	e.touch()
	p.effort, p.fleet.GiveUp = e, e.givesUp
	state.Write(effortKey, e)
	return e
}

// begin ends the phase in hand, and starts one that the pod's namespace pays for.
func (e *effort) begin(allowance time.Duration) { e.enter(allowance, true) }

// beginSearch is begin for work that a later attempt can take up again.
func (e *effort) beginSearch(allowance time.Duration) {
	if e.hurried {
		allowance /= haste
	}
	e.begin(allowance)
}

// beginRating leaves a pod without devices unlimited, as its rating is the same for all.
func (e *effort) beginRating(a *attempt) {
	if e.beginSearch(ratingTime); a.picksGPUs() {
		a.options.GiveUpWhen(e.givesUp)
	}
}

// beginForOthers is begin for work that is not the pod's doing.
func (e *effort) beginForOthers(allowance time.Duration) { e.enter(allowance, false) }

func (e *effort) enter(allowance time.Duration, billed bool) {
	e.touch()
	e.endPhase()
	ctx, stop := withAllowance(context.Background(), allowance)
	e.phase.Store(&phase{ctx: ctx, stop: stop, watch: startStopwatch(), billed: billed})
}

func (e *effort) endPhase() {
	last := e.phase.Load()
	if last.stop(); last.billed {
		end := *e.busyUntil.Load()
		e.spent, e.took = e.spent+last.watch.until(end), e.took+max(0, end.Sub(last.watch.wall))
	}
}

func (e *effort) touch() { e.busyUntil.Store(new(time.Now())) }

// context ends with the phase in hand.
func (e *effort) context() context.Context { return e.phase.Load().ctx }

func (e *effort) givesUp() bool { return e.context().Err() != nil }

// elapsed is how long the phase in hand has taken.
func (e *effort) elapsed() time.Duration { return e.phase.Load().watch.until(time.Now()) }

// takeCore waits for one. Unless the phase has ended first, the caller must call releaseCore.
func (e *effort) takeCore() bool {
	e.cores <- struct{}{}
	if e.givesUp() {
		e.cutOff.Store(true)
		e.releaseCore()
		return false
	}
	return true
}

func (e *effort) releaseCore() {
	e.touch()
	<-e.cores
}

// settle bills the namespace, once.
func (e *effort) settle(failed bool) {
	if !e.settled {
		e.settled = true
		e.endPhase()
		if e.spent >= freeTime || e.cutOff.Load() || e.stalled.Load() {
			e.plugin.tenants.charge(e.pod.Namespace, e.took, failed)
		}
	}
}
