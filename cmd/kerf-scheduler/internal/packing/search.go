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
	// nodeTime keeps a few hard nodes from taking the time of all. A pod that has
	// been parked gets the longer.
	nodeTime, longNodeTime = 50 * time.Millisecond, 150 * time.Millisecond
	// stopTime is how long upstream's allocator gets to notice that it must stop.
	stopTime = 50 * time.Millisecond

	notReached = "node(s) were not searched in time"
	tooHard    = "node(s) took too long to search"
)

// sweep is one pass over the nodes, which may take several attempts.
type sweep struct {
	mutex   sync.Mutex
	refused map[string]refusal
	// stalled says that some node was given up on.
	stalled bool
}

// refusal holds while the node's GPUs stay as they are.
type refusal struct {
	machine *fleet.Machine
	code    fwk.Code
	reasons []string
}

func (s *sweep) recall(c *candidate) *fwk.Status {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	r, known := s.refused[c.name]
	// A node without GPUs has a new machine each time.
	if !known || r.machine != c.machine && len(r.machine.GPUs())+len(c.machine.GPUs()) > 0 {
		return nil
	}
	return fwk.NewStatus(r.code, r.reasons...)
}

func (s *sweep) note(c *candidate, status *fwk.Status, stalled bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.refused == nil {
		s.refused = map[string]refusal{}
	}
	s.refused[c.name], s.stalled = refusal{c.machine, status.Code(), status.Reasons()}, s.stalled || stalled
}

func (s *sweep) restart() { s.refused, s.stalled = nil, false }

// search judges a node, unless the sweep has done so or time is up. The pod
// then takes the best of the nodes that have passed.
func (e *effort) search(ctx context.Context, c *candidate, judge func(context.Context) *fwk.Status) *fwk.Status {
	if status := e.record.sweep.recall(c); status != nil {
		return status
	}
	e.beginFilter.Do(func() { e.beginSearch(filterTime) })
	if !e.takeCore() {
		return e.unsearched(notReached)
	}
	defer e.releaseCore()
	allowance := nodeTime
	if e.record.strikes > 0 {
		allowance = longNodeTime
	}
	onNode, stop := withAllowance(ctx, allowance)
	defer stop()
	switch status := judge(onNode); {
	case status.IsSuccess():
		return status
	case onNode.Err() != nil && ctx.Err() == nil:
		e.stalled.Store(true)
		status = e.unsearched(tooHard)
		e.record.sweep.note(c, status, true)
		return status
	case e.givesUp():
		e.cutOff.Store(true)
		return e.unsearched(notReached)
	default:
		if status.IsRejected() && ctx.Err() == nil {
			e.decided.Store(true)
			e.record.sweep.note(c, status, false)
		}
		return status
	}
}

func (e *effort) unsearched(reason string) *fwk.Status {
	if e.inGroup {
		// The members of a group get no PostFilter, and nothing else may call this one up again.
		e.plugin.tenants.park(e.pod, 0)
	}
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, reason)
}

// askUpstream is upstream's Filter, ended with the phase. The allocator may go
// through all of a node's devices before it looks up, so it can be left behind.
// It then records nothing, and its namespace rests until it has stopped.
func (e *effort) askUpstream(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	current := e.phase.Load()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(current.ctx, cancel)()
	answer, node := make(chan *fwk.Status, 1), node.Snapshot()
	go func() { answer <- e.plugin.DynamicResources.Filter(ctx, state, pod, node) }()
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
	done := e.plugin.tenants.linger(pod.Namespace)
	go func() {
		<-answer
		done()
	}()
	return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, tooHard)
}
