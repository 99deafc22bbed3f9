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
	"github.com/kerf-gpu/kerf/internal/placement"
)

// patience is how long a replacement whose place has gone waits for one as
// good, such as the one that it came from. After that it is a pod like any other.
const patience = time.Minute

func replaces(pod *corev1.Pod, move *v1alpha1.RecentMove) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return move.Outcome == v1alpha1.MoveInProgress && owner != nil && owner.UID == move.OwnerUID && pod.DeletionTimestamp == nil && !pod.CreationTimestamp.Before(&move.At)
}

// unserved returns the moves whose replacements have no node yet. One that is
// still being bound counts as having it.
func (p *Plugin) unserved(s *step) (open []*v1alpha1.RecentMove) {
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

// reserveBookings keeps the pod out of other replacements' places, unless it
// outranks them. It returns the pod's own move, if it has one.
func (p *Plugin) reserveBookings(a *attempt, pod *corev1.Pod) (own *v1alpha1.RecentMove) {
	s := p.bookings.current(time.Now())
	if s == nil || len(a.claims) == 0 {
		return nil
	}
	open := p.unserved(s)
	if a.picksGPUs() && len(a.options.Requests) == 1 && !a.options.Provisional() && !a.effort.inGroup && time.Since(pod.CreationTimestamp.Time) < patience {
		for _, move := range open {
			if replaces(pod, move) && (own == nil || a.vacant(own) == nil) {
				own, a.step = move, s
			}
		}
	}
	for _, move := range open {
		if picks := a.vacant(move); picks != nil && move != own && move.Booking.Priority >= corev1helpers.PodPriority(pod) && (own != nil || !replaces(pod, move)) {
			c := a.candidates[move.PlannedTo]
			c.reserved, c.node, a.step = append(c.reserved, picks...), c.node.With(&placement.Request{}, picks), s
		}
	}
	return own
}

// vacant returns a move's booked devices, or nil if any has gone.
func (a *attempt) vacant(move *v1alpha1.RecentMove) []placement.Pick {
	c := a.candidates[move.PlannedTo]
	if c == nil {
		return nil
	}
	picks := c.machine.Booked(move.Booking.Devices)
	taken := func(pick placement.Pick) bool {
		offer := placement.Offer{Devices: placement.DeviceSet(0).With(pick.Device), Amounts: slices.Repeat([]placement.Amounts{pick.Amounts}, pick.Device+1)}
		return c.node.GPUs[pick.GPU].Usable(offer) == 0
	}
	if len(picks) != len(move.Booking.Devices) || slices.ContainsFunc(picks, taken) {
		return nil
	}
	return picks
}

// holdTo gives a replacement two options: its booked devices, and then any that
// are as capable as the least of those that the evicted pod had.
func (p *Plugin) holdTo(move *v1alpha1.RecentMove, a *attempt) {
	asked, target := a.favourite(), p.fleet.Machine(move.PlannedTo)
	capable := *asked
	if had := p.fleet.Machine(move.From).Capabilities(move.Booking.Vacated...); len(had) > 0 {
		floor := had[0]
		for _, other := range had {
			if floor.Covers(other) {
				floor = other
			}
		}
		capable.Needs = nil
		for _, need := range asked.Needs {
			capable.Needs = append(capable.Needs, fleet.AtLeast(need, floor))
		}
	}
	a.booked, a.options.Requests = move.PlannedTo, []*placement.Request{target.Among(asked, target.Booked(move.Booking.Devices)), &capable}
}

// awaitStep has a refused pod tried again as the step goes on. It returns a
// reason if the step alone may be in the pod's way.
func (p *Plugin) awaitStep(a *attempt, pod *corev1.Pod, usable func(node string) bool) string {
	if a.step == nil {
		return ""
	}
	if a.booked != "" {
		p.bookings.hold(pod, a.step, pod.CreationTimestamp.Add(patience))
		return "it replaces a moved pod, its place on " + a.booked + " has gone, and it waits up to a minute for devices as capable as that pod's"
	}
	p.bookings.hold(pod, a.step, a.step.until)
	for _, move := range a.step.moves {
		if c := a.candidates[move.PlannedTo]; c != nil && !c.upstreams && usable(c.name) {
			site := c.site()
			site.Room = c.unreserved
			if _, fits := a.place(site); fits {
				return "the room on " + c.name + " is booked for a pod that is being moved, whose own is about to be released"
			}
		}
	}
	return ""
}

// MovesName is the name in a profile of the plugin that sends a replacement to its booked node.
const MovesName = "KerfMoves"

// Moves is a score and no filter, so that a node which has gone holds no pod up.
// It is apart from Kerf for its weight, which must outdo the pod's preferences.
type Moves struct{}

// NewMoves is the plugin's factory.
func NewMoves(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return Moves{}, nil }

// Name implements fwk.Plugin.
func (Moves) Name() string { return MovesName }

// PreScore skips any pod that is no replacement.
func (Moves) PreScore(_ context.Context, state fwk.CycleState, _ *corev1.Pod, _ []fwk.NodeInfo) *fwk.Status {
	if a, found := attemptIn(state); !found || a.booked == "" {
		return fwk.NewStatus(fwk.Skip)
	}
	return nil
}

// Score implements fwk.ScorePlugin.
func (Moves) Score(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	if a, found := attemptIn(state); found && a.booked == node.Node().Name {
		return fwk.MaxScore, nil
	}
	return fwk.MinScore, nil
}

// ScoreExtensions is nil, as the scores need no normalising.
func (Moves) ScoreExtensions() fwk.ScoreExtensions { return nil }
