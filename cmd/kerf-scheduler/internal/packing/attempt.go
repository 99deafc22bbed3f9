package packing

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const stateKey fwk.StateKey = Name

// attempt is one try to schedule a pod.
type attempt struct {
	demand
	// options has one request, with no needs, when the pod is unjudged.
	options  *fleet.Options
	unjudged fleet.Unjudged
	mix      *placement.Mix
	// refusal is Filter's reason for a node without room.
	refusal string

	allocated *structured.AllocatedState
	// candidates is nil once a node has been chosen.
	candidates map[string]*candidate
	// holdings are by node, and worked out only if somebody preempts.
	holdings func() map[string][]holding
	record   *podRecord
	effort   *effort
	// follows says that another pod of one of the pod's claims has preempted for it.
	follows bool
	// step is the consolidation under way, if its bookings bear on the pod. A
	// replacement has the node that is booked for it, and the booking as its first option.
	step   *step
	booked string
	// mutex guards placement and record where Filter and preemption, which run in parallel, need them.
	mutex sync.Mutex
}

// candidate is a node as the attempt found it.
type candidate struct {
	name    string
	object  *corev1.Node
	machine *fleet.Machine
	// node includes what is reserved for nominated pods.
	node, unreserved *placement.Node
	reserved         []placement.Pick
	// upstreams says that upstream judges this node.
	upstreams bool
	// option is the first that the node can serve, and cost what that takes.
	option int
	cost   placement.Cost
	score  int64
}

// Clone implements fwk.StateData. What preemption changes is in a trial.
func (a *attempt) Clone() fwk.StateData { return a }

func attemptIn(state fwk.CycleState) (*attempt, bool) {
	data, _ := state.Read(stateKey)
	a, found := data.(*attempt)
	return a, found
}

func (p *Plugin) newAttempt(pod *corev1.Pod, infos []fwk.NodeInfo, claims []*resourceapi.ResourceClaim) (*attempt, error) {
	d, err := p.demandOf(pod, claims)
	if err != nil {
		return nil, err
	}
	// Upstream has read the cluster for any pod with claims to allocate. For
	// others the last view will do, as it only ranks nodes.
	now, complete := p.lens.complete()
	if complete {
		p.terms = p.terms.addTo(now.allocated, claims, p.lens.ResourceClaims())
		p.fleet.Update(now.slices, now.allocated)
	}
	p.effort.beginSearch(selectorTime)
	if err := p.fleet.Vet(d.claims, p.lens.DeviceClasses()); err != nil {
		return nil, err
	}
	a := &attempt{demand: d, effort: p.effort, refusal: noRoom, allocated: now.allocated, candidates: make(map[string]*candidate, len(infos))}
	record := p.recordOf(pod)
	a.record, a.holdings = record, sync.OnceValue(func() map[string][]holding { return p.holdingsOn(a.candidates, claims) })
	a.options, err = p.fleet.Options(d.claims, p.lens.DeviceClasses())
	switch {
	case errors.Is(err, fleet.TooCostly), errors.Is(err, fleet.OutOfTime):
		return nil, err
	case d.held, !complete && len(d.claims) > 0:
		a.unjudged = heldClaim
	case err != nil && !errors.As(err, &a.unjudged):
		return nil, err
	}
	if a.unjudged != "" {
		a.options = fleet.Only(&placement.Request{})
	}
	spread := p.spreads(pod)
	for _, r := range a.options.Requests {
		r.Resources, r.Spread = d.resources, spread
	}

	p.effort.beginForOthers(nomineeTime)
	// A fixed order breaks ties the same way each time, which itself packs.
	infos = slices.SortedFunc(slices.Values(infos), func(a, b fwk.NodeInfo) int { return cmp.Compare(a.Node().Name, b.Node().Name) })
	candidates, nodes := make([]candidate, len(infos)), make([]*placement.Node, len(infos))
	for i, info := range infos {
		candidates[i] = p.candidateFor(a, info)
		a.candidates[candidates[i].name] = &candidates[i]
	}
	for i := range candidates {
		p.reserveForNominees(a, &candidates[i], pod, claims)
	}
	own := p.reserveBookings(a, pod)
	for i := range candidates {
		nodes[i] = candidates[i].node
	}
	p.history.Follow(nodes)
	if !record.observed && a.unjudged == "" && !fleet.Pinned(a.favourite()) {
		record.observed = true
		p.history.Observe(a.favourite(), nodes)
	}
	a.mix = p.history.Mix()
	if own != nil {
		p.holdTo(own, a)
	}
	p.effort.beginRating(a)
	p.rateNodes(a, candidates, nodes)
	return a, nil
}

func (a *attempt) favourite() *placement.Request { return a.options.Requests[0] }

// picksGPUs is false for a pod without devices, and for one that is unjudged.
func (a *attempt) picksGPUs() bool { return len(a.favourite().Needs) > 0 }

// path is why upstream searches for the pod's devices, if it does.
func (a *attempt) path() fleet.Unjudged {
	if a.unjudged == "" && a.record.disputed {
		return disagreed
	}
	return a.unjudged
}

func (p *Plugin) candidateFor(a *attempt, info fwk.NodeInfo) candidate {
	allocatable, requested := info.GetAllocatable(), info.GetRequested()
	total := placement.Resources{MilliCPU: allocatable.GetMilliCPU(), Memory: allocatable.GetMemory()}
	free := placement.Resources{MilliCPU: max(0, total.MilliCPU-requested.GetMilliCPU()), Memory: max(0, total.Memory-requested.GetMemory())}
	c := candidate{name: info.Node().Name, object: info.Node(), machine: p.fleet.Machine(info.Node().Name)}
	c.node = c.machine.Node(total, free)
	c.unreserved = c.node
	c.upstreams = a.unjudged != "" || c.machine.Unreadable != ""

	// Where upstream picks the devices, the node with the fewest free GPUs is best.
	c.cost.Waste = float64(c.node.FreeGPU()) / placement.Whole
	for _, name := range a.extended {
		if byDevicePlugin := allocatable.GetScalarResources()[name]; byDevicePlugin > 0 {
			c.upstreams = true
			c.cost.Waste += float64(byDevicePlugin - requested.GetScalarResources()[name])
		}
	}
	if a.favourite().Spread {
		c.cost.Waste = -c.cost.Waste
	}
	return c
}

// site returns the node as it is, with what is reserved on it.
func (c *candidate) site() fleet.Site {
	return fleet.Site{Node: c.object, Machine: c.machine, Room: c.node}
}
