package packing

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// replacementWait is how long a replacement whose booked devices are taken waits for equally
// capable ones. After that it is scheduled like any other pod.
const replacementWait = time.Minute

// replacementUntil is when a replacement becomes an ordinary pod.
func replacementUntil(pod *corev1.Pod) time.Time {
	return pod.CreationTimestamp.Add(podstate.PredecessorWait(pod) + replacementWait)
}

// replaces says whether the pod is a replacement: one that the evicted pod's controller has
// made since the eviction.
func replaces(pod *corev1.Pod, move *v1alpha1.RecentMove) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return move.Outcome == v1alpha1.MoveInProgress && owner != nil && owner.UID == move.OwnerUID && pod.DeletionTimestamp == nil && !pod.CreationTimestamp.Before(&move.At)
}

// openMoves returns the moves whose replacements have no node yet. One that is
// still being bound counts as having it.
func (p *Plugin) openMoves(s *step) (open []*v1alpha1.RecentMove) {
	counted := map[types.UID]bool{}
	for i := range s.moves {
		move := &s.moves[i]
		served := move.To != ""
		if node, err := p.handle.SnapshotSharedLister().NodeInfos().Get(move.PlannedTo); err == nil && (!served || move.To == move.PlannedTo) {
			for _, info := range node.GetPods() {
				if pod := info.GetPod(); replaces(pod, move) && !counted[pod.UID] {
					counted[pod.UID], served = true, true
					break
				}
			}
		}
		if !served {
			open = append(open, move)
		}
	}
	return open
}

// reserveBookings sets aside the devices that are booked for other pods' moves, unless this
// pod has a higher priority. It returns the pod's own move, if it has one.
func (p *Plugin) reserveBookings(a *attempt, pod *corev1.Pod) (own *v1alpha1.RecentMove) {
	if len(a.Claims) == 0 {
		return nil
	}
	a.emptying = p.bookings.nodeBeingEmptied(time.Now())
	s := p.bookings.current(time.Now())
	if s == nil {
		return nil
	}
	open := p.openMoves(s)
	if a.picksGPUs() && !a.options.Provisional() && !a.budget.inGroup && time.Now().Before(replacementUntil(pod)) {
		for _, move := range open {
			if replaces(pod, move) && (own == nil || a.bookedPicks(own) == nil) {
				own, a.step = move, s
			}
		}
	}
	for _, move := range open {
		if picks := a.bookedPicks(move); picks != nil && move != own && move.Booking.Priority >= corev1helpers.PodPriority(pod) && (own != nil || !replaces(pod, move)) {
			a.candidates[move.PlannedTo].setAside(picks)
			a.step = s
		}
	}
	a.awaitsOldPod = own != nil && a.bookedPicks(own) != nil && time.Since(pod.CreationTimestamp.Time) < podstate.PredecessorWait(pod)
	return own
}

// bookedPicks returns a move's booked devices, or nil if any has gone.
func (a *attempt) bookedPicks(move *v1alpha1.RecentMove) []placement.Pick {
	c := a.candidates[move.PlannedTo]
	if c == nil {
		return nil
	}
	picks := c.machine.Booked(move.Booking.Devices)
	taken := func(pick placement.Pick) bool { return !c.node.GPUs[pick.GPU].Admits(pick) }
	if len(picks) != len(move.Booking.Devices) || slices.ContainsFunc(picks, taken) {
		return nil
	}
	return picks
}

// restrictToBooking gives a replacement its options twice: on its booked devices, and then on
// any that are as capable as the least of those that the evicted pod had.
func (p *Plugin) restrictToBooking(move *v1alpha1.RecentMove, a *attempt) {
	target, had := p.fleet.Machine(move.PlannedTo), p.fleet.Machine(move.From).Capabilities(move.Booking.Vacated...)
	var booked, capable []*placement.Request
	for _, asked := range a.options.Requests {
		booked, capable = append(booked, target.Among(asked, target.Booked(move.Booking.Devices))), append(capable, asCapable(asked, had))
	}
	if a.awaitsOldPod {
		capable = nil
	}
	a.booked, a.options.Requests = move.PlannedTo, slices.Concat(booked, capable)
}

func asCapable(asked *placement.Request, had []fleet.Capability) *placement.Request {
	if len(had) == 0 {
		return asked
	}
	floor := had[0]
	for _, other := range had {
		if floor.Covers(other) {
			floor = other
		}
	}
	capable := *asked
	capable.Needs = nil
	for _, need := range asked.Needs {
		capable.Needs = append(capable.Needs, fleet.AtLeast(need, floor))
	}
	return &capable
}

// awaitStep has a refused pod tried again when the consolidation step changes. It returns a
// reason if only the step may be keeping the pod out.
func (p *Plugin) awaitStep(a *attempt, pod *corev1.Pod, usable func(node string) bool) string {
	if a.step == nil {
		return ""
	}
	if a.awaitsOldPod {
		p.bookings.hold(pod, a.step, pod.CreationTimestamp.Add(podstate.PredecessorWait(pod)))
		return "it replaces a moved pod, and waits for its place on " + a.booked + " until that pod has had time to end"
	}
	if a.booked != "" {
		p.bookings.hold(pod, a.step, replacementUntil(pod))
		return "it replaces a moved pod, its place on " + a.booked + " has gone, and it waits up to a minute for devices as capable as that pod's"
	}
	p.bookings.hold(pod, a.step, a.step.until)
	for _, move := range a.step.moves {
		if c := a.candidates[move.PlannedTo]; c != nil && !c.byUpstream && usable(c.name) {
			site := c.site()
			site.Room = c.unreserved
			if _, fits := a.place(site); fits {
				return "the room on " + c.name + " is booked for a pod that is being moved, whose own is about to be released"
			}
		}
	}
	return ""
}

// MovesName is the name in a profile of the plugin that sends a replacement to its booked node,
// and keeps other pods off a node that is being emptied.
const MovesName = "KerfMoves"

// Moves scores and does not filter, so that a booked node which has gone blocks no pod. It is
// a plugin of its own because its weight must outdo the pod's preferences, and Kerf's must
// not.
type Moves struct{}

// NewMoves is the plugin's factory.
func NewMoves(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return Moves{}, nil }

// Name implements fwk.Plugin.
func (Moves) Name() string { return MovesName }

// PreScore skips the pods that consolidation has no wish for.
func (Moves) PreScore(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if a, found := attemptIn(state); !found || a.booked == "" && a.emptying == "" {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score implements fwk.ScorePlugin.
func (Moves) Score(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	switch a, c := candidateIn(state, node.Node().Name); {
	case c == nil:
	case a.booked == c.name:
		return fwk.MaxScore, nil
	case a.emptying != "" && a.emptying != c.name && c.inUse():
		// Refilling the node is still better than starting on an empty one.
		return fwk.MaxScore / 2, nil
	}
	return fwk.MinScore, nil
}

func (c *candidate) inUse() bool {
	return slices.ContainsFunc(c.node.GPUs, func(g placement.GPUState) bool { return g.Held() != 0 })
}

// ScoreExtensions is nil, as the scores need no normalising.
func (Moves) ScoreExtensions() fwk.ScoreExtensions { return nil }
