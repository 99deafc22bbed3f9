package packing

import (
	"cmp"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const stateKey fwk.StateKey = Name

// attempt is what PreFilter works out for the later extension points of one scheduling cycle.
type attempt struct {
	demand
	// options are the ways to serve the pod, the preferred first. If placement cannot judge the
	// pod, unjudged says why, and there is one option with no needs.
	options  *fleet.Options
	unjudged fleet.Unjudged
	// asked are the options' requests before a booking or a quota narrows them.
	asked    []*placement.Request
	accounts *accounts
	mix      *placement.Mix
	// refusal is Filter's reason for a node without room.
	refusal string

	allocated *structured.AllocatedState
	// candidates is nil once a node has been chosen.
	candidates map[string]*candidate
	// nodes are the candidates in the order of their names.
	nodes []*candidate
	// claimsByNode is computed on first use, as most attempts do not need it.
	claimsByNode func() map[string][]allocatedClaim
	record       *podRecord
	budget       *budget
	// sharesNominatedClaim says that a pod which shares a claim with this one has preempted
	// already.
	sharesNominatedClaim bool
	// step is the consolidation under way, if its bookings affect the pod. If the pod replaces a
	// moved one, booked is its node, and the booked devices are its first option.
	step   *step
	booked string
	// awaitsOldPod says that the booked devices are its only option, as the moved pod may be what keeps it from them.
	awaitsOldPod bool
	// emptying is the node that consolidation is emptying, if the pod wants devices.
	emptying string
	// picks are the devices that Reserve has picked on the fast path.
	picks []placement.Pick
	// mutex guards placement and record where Filter and preemption, which run in parallel, need them.
	mutex sync.Mutex
}

// candidate is a node as the attempt found it.
type candidate struct {
	name    string
	index   int
	info    fwk.NodeInfo
	object  *corev1.Node
	machine *fleet.Machine
	// node counts the reserved devices as taken, and unreserved does not. They are reserved for
	// nominated pods, for moves and for gangs.
	node, unreserved *placement.Node
	reserved         []placement.Pick
	// keptFor is a gang that has seats here, if any has, and kept is the CPU and memory of all seats.
	keptFor gangs.Key
	kept    placement.Resources
	// byUpstream says that upstream's allocator decides whether the pod fits here.
	byUpstream bool
	// option is the first that the node can serve, and cost what that takes.
	option int
	cost   placement.Cost
	// openness is added to the cost of a lone pod, so that whole domains stay free.
	openness float64
	score    int64
}

// Clone implements fwk.StateData. Preemption changes only the set of removed pods, which is
// kept apart.
func (a *attempt) Clone() fwk.StateData { return a }

func attemptIn(state fwk.CycleState) (*attempt, bool) {
	data, _ := state.Read(stateKey)
	a, found := data.(*attempt)
	return a, found
}

// candidateIn returns the attempt and its candidate for a node. Either may be nil.
func candidateIn(state fwk.CycleState, node string) (*attempt, *candidate) {
	if a, found := attemptIn(state); found {
		return a, a.candidates[node]
	}
	return nil, nil
}

func (p *Plugin) newAttempt(who claimant, infos []fwk.NodeInfo, claims []*resourceapi.ResourceClaim) (*attempt, error) {
	pod := who.pod
	d, err := p.demandOf(pod, claims)
	if err != nil {
		return nil, err
	}
	// Upstream has just read the cluster if the pod has claims to allocate. For any other pod an
	// older view will do, as it is used only to rank nodes.
	now, complete := p.overlay.complete()
	if complete {
		p.terms = p.terms.addTo(now.allocated, claims, p.overlay.ResourceClaims())
		p.fleet.Update(now.slices, now.allocated)
	}
	p.budget.beginSearch(selectorTime)
	a := &attempt{demand: d, budget: p.budget, refusal: noRoom, allocated: now.allocated, candidates: make(map[string]*candidate, len(infos))}
	record := p.recordOf(pod)
	a.record, a.claimsByNode = record, sync.OnceValue(func() map[string][]allocatedClaim { return p.allocatedClaimsOn(a.candidates, claims) })
	if a.options, a.unjudged, err = p.optionsFor(d, complete); err != nil {
		return nil, err
	}
	spread := who.gang == nil && p.spreads(pod)
	for _, r := range a.options.Requests {
		r.Spread = spread
	}

	a.asked, a.accounts = a.options.Requests, p.newAccounts(pod, claims)
	p.budget.beginUncharged(nomineeTime)
	// A fixed order breaks ties the same way each time, which fills one node before the next.
	infos = slices.SortedFunc(slices.Values(infos), func(a, b fwk.NodeInfo) int { return cmp.Compare(a.Node().Name, b.Node().Name) })
	candidates, nodes := make([]candidate, len(infos)), make([]*placement.Node, len(infos))
	a.nodes = make([]*candidate, len(infos))
	for i, info := range infos {
		candidates[i] = p.candidateFor(a, info)
		candidates[i].index, a.nodes[i], a.candidates[candidates[i].name] = i, &candidates[i], &candidates[i]
	}
	for _, c := range a.nodes {
		p.reserveForNominees(a, c, who, claims)
	}
	own := p.reserveBookings(a, pod)
	who.replaces = who.replaces || own != nil
	p.gangs.reserveSeats(a, who)
	for i, c := range a.nodes {
		nodes[i] = c.node
	}
	// A seated member sees one node, which would mislead the history.
	if !who.seated {
		p.history.Follow(nodes)
		if !record.observed && a.unjudged == "" && !fleet.Pinned(a.firstOption()) {
			record.observed = true
			p.history.Observe(a.firstOption(), nodes)
		}
	}
	a.mix = p.history.Mix()
	if own != nil {
		p.restrictToBooking(own, a)
	}
	p.confineToQuotas(a)
	p.budget.beginRating(a)
	switch {
	case who.seated:
		a.rateSeat()
	case who.gang == nil:
		p.rateNodes(a, candidates, nodes)
	}
	if a.accounts.isTight() && a.accounts.refusal != nil {
		a.refusal = noRoomInQuota
	}
	return a, nil
}

func (a *attempt) firstOption() *placement.Request { return a.options.Requests[0] }

// picksGPUs is false for a pod without devices, and for one that is unjudged.
func (a *attempt) picksGPUs() bool { return len(a.firstOption().Needs) > 0 }

// upstreamReason says why the pod takes upstream's path. It is empty on the fast path.
func (a *attempt) upstreamReason() fleet.Unjudged {
	if a.unjudged == "" && a.record.disagreed {
		return disagreed
	}
	return a.unjudged
}

func (p *Plugin) candidateFor(a *attempt, info fwk.NodeInfo) candidate {
	allocatable, requested := info.GetAllocatable(), info.GetRequested()
	total := placement.Resources{MilliCPU: allocatable.GetMilliCPU(), Memory: allocatable.GetMemory()}
	free := placement.Resources{MilliCPU: max(0, total.MilliCPU-requested.GetMilliCPU()), Memory: max(0, total.Memory-requested.GetMemory())}
	c := candidate{name: info.Node().Name, info: info, object: info.Node(), machine: p.fleet.Machine(info.Node().Name)}
	c.node = c.machine.Node(total, free)
	c.unreserved = c.node
	c.byUpstream = a.unjudged != "" || c.machine.Unreadable != ""

	// Where upstream picks the devices, the node with the fewest free GPUs is best.
	c.cost.Waste = float64(c.node.FreeGPU()) / placement.Whole
	for _, name := range a.Extended {
		if byDevicePlugin := allocatable.GetScalarResources()[name]; byDevicePlugin > 0 {
			c.byUpstream = true
			c.cost.Waste += float64(byDevicePlugin - requested.GetScalarResources()[name])
		}
	}
	if a.firstOption().Spread {
		c.cost.Waste = -c.cost.Waste
	}
	return c
}

// setAside reserves devices for another pod.
func (c *candidate) setAside(picks []placement.Pick) {
	c.reserved = append(c.reserved, picks...)
	c.node = c.node.With(&placement.Request{}, picks)
}

// site returns the node as it is, with what is reserved on it.
func (c *candidate) site() fleet.Site {
	return fleet.Site{Node: c.object, Machine: c.machine, Room: c.node}
}
