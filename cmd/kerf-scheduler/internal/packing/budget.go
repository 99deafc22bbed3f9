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

const budgetKey fwk.StateKey = Name + "/budget"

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
	// gangTime is for a gang's plan, and again for its victims.
	gangTime = 350 * time.Millisecond
	// shortenBy divides the time for a search that follows another namespace's costly attempt.
	shortenBy = 5
)

// budget limits and measures the time of one attempt. The attempt goes through phases, each
// with its own allowance. Work runs in parallel only within a phase.
type budget struct {
	plugin *Plugin
	pod    *corev1.Pod
	record *podRecord
	// shortened applies shortenBy. unrated says that time ran out before all nodes had a cost.
	// inGroup says that the pod is scheduled with its PodGroup or gang.
	shortened, unrated, inGroup bool
	preempting                  bool

	phase atomic.Pointer[phase]
	// spent is by the stopwatch, and took by the wall clock, which is what others have waited.
	spent, took time.Duration
	// busyUntil is when the plugin last worked. The charge ends there, as the framework may drop
	// an attempt without telling the plugin.
	busyUntil atomic.Pointer[time.Time]
	// ended says that the namespace has been charged, and parked that the pod was too costly.
	ended, parked bool

	// cores admits one search for each CPU, so that none is charged for waiting on another.
	cores       chan struct{}
	beginFilter sync.Once
	// serial lets only one of placement's searches run at a time.
	serial sync.Mutex
	// incomplete says that some work was left undone, nodeTimedOut that a node used up its own
	// time, and nodeRefused that one was searched to the end without success.
	incomplete, nodeTimedOut, nodeRefused atomic.Bool
}

type phase struct {
	ctx     context.Context
	stop    context.CancelFunc
	watch   stopwatch
	charged bool
}

// Clone implements fwk.StateData.
func (b *budget) Clone() fwk.StateData { return b }

// budgetIn returns nil if another plugin's PreFilter has refused the pod.
func budgetIn(state fwk.CycleState) *budget {
	data, _ := state.Read(budgetKey)
	b, _ := data.(*budget)
	return b
}

// newBudget starts with no limit and no charge, as reading the cluster is not the pod's doing.
func (p *Plugin) newBudget(state fwk.CycleState, pod *corev1.Pod) *budget {
	if last := p.budget; last != nil && !last.ended {
		last.finishRefused()
	}
	b := &budget{plugin: p, pod: pod, record: p.recordOf(pod), inGroup: state.IsPodGroupSchedulingCycle(), cores: make(chan struct{}, runtime.GOMAXPROCS(0))}
	b.phase.Store(&phase{ctx: context.Background(), stop: func() {}})
	b.markBusy()
	p.budget, p.fleet.GiveUp = b, b.expired
	state.Write(budgetKey, b)
	return b
}

// begin ends the current phase, and starts one that is charged to the pod's namespace.
func (b *budget) begin(allowance time.Duration) { b.enter(allowance, true) }

// beginSearch is begin for work that a later attempt can take up again.
func (b *budget) beginSearch(allowance time.Duration) {
	if b.shortened {
		allowance /= shortenBy
	}
	b.begin(allowance)
}

// beginRating sets no limit for a pod without devices, as all such pods are equally quick to
// rate.
func (b *budget) beginRating(a *attempt) {
	if b.beginSearch(ratingTime); a.picksGPUs() {
		a.options.GiveUpWhen(b.expired)
	}
}

// beginUncharged is begin for work that is not the pod's doing.
func (b *budget) beginUncharged(allowance time.Duration) { b.enter(allowance, false) }

func (b *budget) enter(allowance time.Duration, charged bool) {
	b.markBusy()
	b.endPhase()
	ctx, stop := withAllowance(context.Background(), allowance)
	b.phase.Store(&phase{ctx: ctx, stop: stop, watch: startStopwatch(), charged: charged})
}

func (b *budget) endPhase() {
	last := b.phase.Load()
	if last.stop(); last.charged {
		end := *b.busyUntil.Load()
		b.spent, b.took = b.spent+last.watch.until(end), b.took+max(0, end.Sub(last.watch.wall))
	}
}

// markBusy notes that the plugin has worked until now.
func (b *budget) markBusy() { b.busyUntil.Store(new(time.Now())) }

// context ends with the current phase.
func (b *budget) context() context.Context { return b.phase.Load().ctx }

func (b *budget) expired() bool { return b.context().Err() != nil }

// elapsed is how long the current phase has taken.
func (b *budget) elapsed() time.Duration { return b.phase.Load().watch.until(time.Now()) }

// takeCore waits for a CPU. It returns false if the phase has ended; otherwise the caller must
// call releaseCore.
func (b *budget) takeCore() bool {
	b.cores <- struct{}{}
	if b.expired() {
		b.incomplete.Store(true)
		b.releaseCore()
		return false
	}
	return true
}

func (b *budget) releaseCore() {
	b.markBusy()
	<-b.cores
}

// end charges the namespace if the attempt was costly. Later calls do nothing.
func (b *budget) end(failed bool) {
	if !b.ended {
		b.ended = true
		b.endPhase()
		if b.spent >= freeTime || b.incomplete.Load() || b.nodeTimedOut.Load() {
			b.plugin.throttle.charge(b.pod.Namespace, b.took, failed)
		}
	}
}
