package packing

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

const (
	// nodeTime limits the search of one node, so that a few hard ones cannot use up the budget. A
	// pod that has been parked gets longNodeTime.
	nodeTime, longNodeTime = 50 * time.Millisecond, 150 * time.Millisecond
	// stopTime is how long upstream's allocator gets to notice that it must stop.
	stopTime = 50 * time.Millisecond

	notReached = "node(s) were not searched in time"
	tooHard    = "node(s) took too long to search"
)

// searchProgress remembers which nodes have refused a pod, so that a search which ran out of
// time goes on in the next attempt where it stopped.
type searchProgress struct {
	mutex   sync.Mutex
	refused map[string]refusal
	// nodeTimedOut says that some node was given up on.
	nodeTimedOut bool
}

// refusal holds while the node's GPUs stay as they are.
type refusal struct {
	machine *fleet.Machine
	code    fwk.Code
	reasons []string
}

func (s *searchProgress) earlierRefusal(c *candidate) *fwk.Status {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	r, known := s.refused[c.name]
	// A node without GPUs has a new machine each time.
	if !known || r.machine != c.machine && len(r.machine.GPUs())+len(c.machine.GPUs()) > 0 {
		return nil
	}
	return fwk.NewStatus(r.code, r.reasons...)
}

func (s *searchProgress) remember(c *candidate, status *fwk.Status, nodeTimedOut bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.refused == nil {
		s.refused = map[string]refusal{}
	}
	s.refused[c.name], s.nodeTimedOut = refusal{c.machine, status.Code(), status.Reasons()}, s.nodeTimedOut || nodeTimedOut
}

func (s *searchProgress) reset() { s.refused, s.nodeTimedOut = nil, false }

// search judges a node, unless an earlier attempt has done so or time is up. The pod then
// takes the best of the nodes that have passed.
func (b *budget) search(ctx context.Context, c *candidate, judge func(context.Context) *fwk.Status) *fwk.Status {
	if status := b.record.nodeSearch.earlierRefusal(c); status != nil {
		return status
	}
	b.beginFilter.Do(func() { b.beginSearch(filterTime) })
	if !b.takeCore() {
		return b.unsearched(notReached)
	}
	defer b.releaseCore()
	allowance := nodeTime
	if b.record.timesParked > 0 {
		allowance = longNodeTime
	}
	onNode, stop := withAllowance(ctx, allowance)
	defer stop()
	switch status := judge(onNode); {
	case status.IsSuccess():
		return status
	case onNode.Err() != nil && ctx.Err() == nil:
		b.nodeTimedOut.Store(true)
		status = b.unsearched(tooHard)
		b.record.nodeSearch.remember(c, status, true)
		return status
	case b.expired():
		b.incomplete.Store(true)
		return b.unsearched(notReached)
	default:
		if status.IsRejected() && ctx.Err() == nil {
			b.nodeRefused.Store(true)
			b.record.nodeSearch.remember(c, status, false)
		}
		return status
	}
}

func (b *budget) unsearched(reason string) *fwk.Status {
	if b.inGroup {
		// The members of a group get no PostFilter. Parking makes sure that this one is activated
		// again.
		b.plugin.throttle.park(b.pod, 0)
	}
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reason)
}

// askUpstream runs upstream's Filter until the phase ends. The allocator may be slow to notice
// that, and is then abandoned: its result is dropped, and the pod's namespace is throttled
// until it has stopped.
func (b *budget) askUpstream(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	current := b.phase.Load()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(current.ctx, cancel)()
	answer, node := make(chan *fwk.Status, 1), node.Snapshot()
	go func() { answer <- b.plugin.DynamicResources.Filter(ctx, state, pod, node) }()
	select {
	case status := <-answer:
		return status
	case <-ctx.Done():
	}
	grace, stop := withAllowance(context.Background(), stopTime)
	defer stop()
	select {
	case status := <-answer:
		return status
	case <-grace.Done():
	}
	current.stop()
	done := b.plugin.throttle.noteAbandoned(pod.Namespace)
	go func() {
		<-answer
		done()
	}()
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, tooHard)
}
