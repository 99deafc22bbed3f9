package packing

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const noRoomInQuota = "node(s) had no suitable GPU free within the quota"

// accounts are the quotas as one attempt sees them. They are nil in a cluster without any.
type accounts struct {
	quotas *quotas
	// own are the pod's, and team is the one of them that has its guarantee.
	own  quota.Set
	team *quota.Quota
	// held is what claims hold or are being given, by quota. It is computed on first use.
	held func() map[string]quota.Usage
	// promised is what nominated pods will get, by quota, and doomed are their victims.
	promised map[string]quota.Usage
	doomed   []*corev1.Pod

	// tight says that the pod could exceed a limit, so that each placement is checked.
	tight bool
	// refusal is for the least that a quota has refused, and affordable says that it has allowed something.
	refusal      error
	leastRefused float64
	affordable   bool
}

// chargesCache keeps the charges of each allocation, so that they are not worked out again for each pod.
type chargesCache map[*resourceapi.AllocationResult][]fleet.Charge

// unwritten is what a pod is given for an extended resource, whose claim is made only as the pod is bound.
type unwritten struct {
	pod     *corev1.Pod
	charges []fleet.Charge
}

func (p *Plugin) noteUnwritten(pod *corev1.Pod, a *attempt, c *candidate) {
	if a.accounts != nil && len(a.accounts.own) > 0 && len(a.Extended) > 0 && len(a.uids) == 0 {
		p.unwritten.Store(pod.UID, unwritten{pod, c.machine.Charges(a.picks)})
	}
}

func (p *Plugin) newAccounts(pod *corev1.Pod, claims []*resourceapi.ResourceClaim) *accounts {
	if !p.quotas.exist() {
		p.charges = nil
		return nil
	}
	own := p.quotas.of(pod.Namespace)
	return &accounts{
		quotas: p.quotas, own: own, team: own.Team(), promised: map[string]quota.Usage{},
		held: sync.OnceValue(func() map[string]quota.Usage { return p.heldByQuota(claims) }),
	}
}

func (p *Plugin) heldByQuota(claims []*resourceapi.ResourceClaim) map[string]quota.Usage {
	held, next, tracker := map[string]quota.Usage{}, make(chargesCache, len(p.charges)), p.overlay.ResourceClaims()
	for _, listed := range claims {
		selecting := p.quotas.of(listed.Namespace)
		if len(selecting) == 0 {
			continue
		}
		allocation := allocationOf(listed, tracker)
		if allocation == nil {
			continue
		}
		charges := p.charges[allocation]
		if charges == nil {
			for i, result := range allocation.Devices.Results {
				machine := p.fleet.Machine(result.Pool)
				charges = append(charges, machine.Charges(machine.Picks(allocation.Devices.Results[i:i+1]))...)
			}
		}
		if owner := metav1.GetControllerOfNoCopy(listed); owner != nil {
			p.unwritten.Delete(owner.UID)
		}
		next[allocation] = charges
		enter(held, selecting, charges)
	}
	for uid, value := range p.unwritten.Range {
		if u := value.(unwritten); p.livePod(u.pod.Namespace, u.pod.Name, u.pod.UID) != nil {
			enter(held, p.quotas.of(u.pod.Namespace), u.charges)
		} else {
			p.unwritten.Delete(uid)
		}
	}
	p.charges = next
	return held
}

func enter(byQuota map[string]quota.Usage, selecting quota.Set, charges []fleet.Charge) {
	for _, q := range selecting {
		if byQuota[q.Name] == nil {
			byQuota[q.Name] = quota.Usage{}
		}
		byQuota[q.Name].Add(charges...)
	}
}

// promise counts a nominated pod as if it ran already.
func (s *accounts) promise(nominee *corev1.Pod, charges []fleet.Charge, victims []*corev1.Pod) {
	enter(s.promised, s.quotas.of(nominee.Namespace), charges)
	s.doomed = append(s.doomed, victims...)
}

func (s *accounts) used(q *quota.Quota) quota.Usage {
	used := quota.Usage{}
	used.Join(s.held()[q.Name])
	used.Join(s.promised[q.Name])
	return used
}

// allows says whether the pod's quotas have room for charges, and remembers why not.
func (s *accounts) allows(charges ...fleet.Charge) bool {
	wanted := quota.UsageOf(charges...)
	for _, q := range s.own {
		if err := quota.Check(q.GPUQuota, s.used(q), wanted); err != nil {
			if s.refusal == nil || wanted.Total() < s.leastRefused {
				s.refusal, s.leastRefused = err, wanted.Total()
			}
			return false
		}
	}
	s.affordable = true
	return true
}

// confineToQuotas leaves the pod only devices for which its quotas have room, so that
// it takes another model where one's limit is reached, and preempts nobody in vain.
func (p *Plugin) confineToQuotas(a *attempt) {
	s := a.accounts
	if s == nil || !a.picksGPUs() {
		return
	}
	most := 0
	for _, r := range a.options.Requests {
		most = max(most, r.Devices())
	}
	s.tight = slices.ContainsFunc(s.own, func(q *quota.Quota) bool { return quota.Room(q.GPUQuota, s.used(q)) < float64(most) })
	if !s.tight {
		return
	}
	narrowed := make([]*placement.Request, len(a.options.Requests))
	for i, r := range a.options.Requests {
		narrowed[i] = p.fleet.Affordable(r, func(charge fleet.Charge) bool { return s.allows(charge) })
	}
	a.options.Requests = narrowed
}

func (s *accounts) isTight() bool { return s != nil && s.tight }

// shutsOut says that the quotas allow none of the devices that the pod could use.
func (s *accounts) shutsOut() bool { return s.isTight() && s.refusal != nil && !s.affordable }
