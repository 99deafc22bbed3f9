package packing

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// purpose says why seats are booked.
type purpose int

const (
	// starting seats are free, and the members are taking them.
	starting purpose = iota
	// preempting seats are being left by victims.
	preempting
	// holding seats are kept as their pods end by themselves.
	holding
)

// seatBooking keeps a gang's seats from other pods. It allocates nothing.
type seatBooking struct {
	purpose
	seats map[types.UID]seat
	// eldest is the member that stands for the gang in the queue, and priority the lowest of any.
	eldest   *corev1.Pod
	priority int32
	until    time.Time
	// doubtedAt is when a new plan first failed to confirm it.
	doubtedAt time.Time
}

// seat is one member's part of a node.
type seat struct {
	node string
	placement.Resources
	picks []placement.Pick
	// machine is the node as it was when they were picked.
	machine *fleet.Machine
}

// picksOn finds the seat's devices by their names, as the node may have published its slices again.
func (s seat) picksOn(now *fleet.Machine) (picks []placement.Pick) {
	if sameHardware(s.machine.GPUs(), now.GPUs()) {
		return s.picks
	}
	for _, pick := range s.picks {
		for gpu := range now.GPUs() {
			if device := slices.Index(now.DeviceNames(gpu), s.machine.DeviceNames(pick.GPU)[pick.Device]); device >= 0 {
				picks = append(picks, placement.Pick{GPU: gpu, Device: device, Amounts: pick.Amounts})
			}
		}
	}
	return picks
}

func (b *seatBooking) isFor(p purpose) bool { return b != nil && b.purpose == p }

func (b *seatBooking) seatOf(pod *corev1.Pod, p purpose) (s seat, booked bool) {
	if b.isFor(p) {
		s, booked = b.seats[pod.UID]
	}
	return s, booked
}

func (b *seatBooking) nodes() (nodes []string) {
	for _, s := range b.seats {
		nodes = append(nodes, s.node)
	}
	slices.Sort(nodes)
	return nodes
}

// queuedBefore orders the pods of one priority by their age.
func queuedBefore(a, b *corev1.Pod) bool {
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.UID, b.UID)) < 0
}

// claimant is who an attempt is for.
type claimant struct {
	pod *corev1.Pod
	// gang is nil for a lone pod.
	gang *gangs.Gang
	// seated says that the attempt is for the pod's own seat, and not for a plan.
	seated bool
	// replaces says that it stands for pods that ran before, which wait for no gang's turn.
	replaces bool
}

// binds says whether a claimant must leave another gang's seats alone.
func (b *seatBooking) binds(who claimant, s *accounts) bool {
	priority, eldest := corev1helpers.PodPriority(who.pod), who.pod
	if b.purpose != holding {
		return b.priority >= priority || s.yieldsTo(b.eldest)
	}
	if who.gang != nil {
		eldest = cmp.Or(who.gang.Oldest(), eldest)
	}
	if who.replaces || s != nil && s.isBelowGuarantee(s.team) && !sameTeam(s.team, s.quotas.of(b.eldest.Namespace).Team()) {
		return false
	}
	return b.priority > priority || b.priority == priority && queuedBefore(b.eldest, eldest)
}

// reserveSeats sets aside what is booked for other gangs, and for a seated member's fellows.
func (l *ledger) reserveSeats(a *attempt, who claimant) {
	for key, r := range l.records {
		own := who.gang != nil && who.gang.Key == key
		for _, v := range r.vacancies {
			if c := a.candidates[v.node]; c != nil && !own && v.priority >= corev1helpers.PodPriority(who.pod) {
				c.keep(key, seat{Resources: v.Resources, picks: slices.DeleteFunc(c.machine.Picks(v.results), c.isTaken)})
			}
		}
		if r.booking == nil || own && !who.seated || !own && !r.booking.binds(who, a.accounts) {
			continue
		}
		for uid, s := range r.booking.seats {
			c := a.candidates[s.node]
			if c == nil || uid == who.pod.UID {
				continue
			}
			s.picks = s.picksOn(c.machine)
			if c.keep(key, s); a.accounts != nil && r.booking.purpose != holding {
				a.accounts.promise(r.booking.eldest, c.machine.Charges(s.picks), nil)
			}
		}
	}
}

// isTaken keeps a device from counting twice, for its old holder and for the seat.
func (c *candidate) isTaken(pick placement.Pick) bool { return !c.node.GPUs[pick.GPU].Admits(pick) }

func (c *candidate) keep(key gangs.Key, s seat) {
	c.setAside(s.picks)
	c.keptFor, c.kept = key, c.kept.Plus(s.Resources)
	c.node = c.node.With(&placement.Request{Resources: s.Resources}, nil)
}

// isKeptFrom says that a pod would take the CPU or memory of a seat, which upstream's filters know nothing of.
func (c *candidate) isKeptFrom(a *attempt) bool {
	return c.kept != placement.Resources{} && c.unreserved.Free.Covers(a.Resources) && !c.node.Free.Covers(a.Resources)
}

// awaitSeats has a refused pod tried again when seats are given up. It returns a reason if the pod would fit in some.
func (l *ledger) awaitSeats(a *attempt, pod *corev1.Pod, usable func(node string) bool) string {
	var keeper gangs.Key
	for _, c := range a.candidates {
		if c.keptFor == (gangs.Key{}) {
			continue
		}
		l.blocked[string(pod.UID)] = pod
		if site := c.site(); !c.byUpstream && usable(c.name) && (keeper.Name == "" || c.keptFor.String() < keeper.String()) {
			site.Room = c.unreserved
			if _, fits := a.place(site); fits {
				keeper = c.keptFor
			}
		}
	}
	if keeper.Name == "" {
		return ""
	}
	return fmt.Sprintf("the free GPUs that would serve it are kept for gang %s", keeper)
}
