package limits

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/containers"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// share is a hold that containers can be given.
type share struct {
	*record.Hold
	claim *record.Claim
}

// ledger is what claims hold of one GPU.
type ledger struct {
	// shares are by their markers. A hold with no terms for its memory, such as
	// one from an earlier release, is found by its claim's marker.
	shares     map[string]*share
	unpromised int64
}

func ledgerOf(g *gpu.GPU, claims []record.Claim) ledger {
	l := ledger{shares: make(map[string]*share, len(claims)), unpromised: g.MemoryBytes}
	enter := func(claim *record.Claim, generation int, holds []record.Hold) (promised int64) {
		for i := range holds {
			hold, marker := &holds[i], claim.UID
			if hold.GPU != g.UUID {
				continue
			}
			if hold.Memory != "" {
				marker = claimspec.ShareMarker(claim.UID, generation, i)
			}
			if l.shares[marker] = (&share{hold, claim}); hold.Memory == record.MemoryStated {
				promised += hold.Grant.MemoryBytes
			}
		}
		return promised
	}
	for i := range claims {
		claim := &claims[i]
		l.unpromised -= enter(claim, claim.Generation, claim.Holds)
		// The scheduler has taken these back, so they keep their limits and are promised nothing.
		for _, leftover := range claim.Leftovers {
			enter(claim, leftover.Generation, leftover.Holds)
		}
	}
	l.unpromised = max(0, l.unpromised)
	return l
}

// process is what the node shows of one.
type process struct {
	containers.Membership
	markers []string
	// names are read only when they are needed.
	names containers.Names
}

// container is one that has processes on the GPU.
type container struct {
	*process

	markers   []string
	used      int64
	shares    []*share
	convicted bool
}

// census remembers each process while it stays on the GPU.
type census struct {
	host  containers.Host
	known map[int]*process
}

// take returns the containers whose shares and owners are certain.
func (c *census) take(contexts []gpu.Context, l ledger) (certain []*container) {
	known, byID := make(map[int]*process, len(contexts)), make(map[string]*container, len(contexts))
	for _, context := range contexts {
		p := c.known[context.PID]
		if p == nil {
			membership, err := c.host.Membership(context.PID)
			if err != nil {
				continue
			}
			p = &process{Membership: membership, markers: claimspec.Marked(c.host.Process(context.PID))}
		}
		if known[context.PID] = p; p.ID == "" {
			continue
		}
		owner := byID[p.ID]
		if owner == nil {
			owner = &container{process: p}
			byID[p.ID] = owner
		}
		// A process that has changed its root hides the markers, which its siblings may show.
		if len(p.markers) > len(owner.markers) {
			owner.markers = p.markers
		}
		owner.used += int64(context.MemoryBytes.Value)
	}
	c.known = known
	for _, owner := range byID {
		if owner.shares = l.sharesOf(owner.markers, func(s *share) (bool, bool) { return c.belongs(owner.process, s.claim) }); len(owner.shares) > 0 {
			certain = append(certain, owner)
		}
	}
	return certain
}

// sharesOf returns none if the container may have a hold beside them.
func (l ledger) sharesOf(markers []string, belongs func(*share) (yes, certain bool)) (shares []*share) {
	for _, marker := range markers {
		s := l.shares[marker]
		if s == nil || slices.Contains(shares, s) {
			continue
		}
		switch yes, certain := belongs(s); {
		case !certain, yes && s.Memory == "":
			return nil
		case yes:
			shares = append(shares, s)
		}
	}
	return shares
}

// belongs says whether a process's pod can have a claim. Any pod can mount a
// marker, and would have its memory counted against the claim's real users.
func (c *census) belongs(p *process, claim *record.Claim) (yes, certain bool) {
	if _, named := podIn(claim, p.Pod()); named {
		return true, true
	}
	if p.names.PodUID == "" {
		p.names = c.host.Names(p.ID)
	}
	if _, named := podIn(claim, p.names.PodUID); named {
		return true, true
	}
	// The record lacks the pods that joined the claim later, and those of a PodGroup.
	return !claim.OwnedByPod && p.names.Namespace == claim.Namespace, p.names.PodUID != ""
}

func podIn(claim *record.Claim, uid string) (record.Pod, bool) {
	i := slices.IndexFunc(claim.Pods, func(pod record.Pod) bool { return pod.UID == uid })
	if i < 0 {
		return record.Pod{}, false
	}
	return claim.Pods[i], true
}

// namesOf prefers the claim's name for the pod, as the kubelet shortens a long one in its link.
func (c *census) namesOf(owner *container) containers.Names {
	names, claim := c.host.Names(owner.ID), owner.shares[0].claim
	names.Namespace = claim.Namespace
	for _, uid := range []string{names.PodUID, owner.Pod()} {
		if pod, named := podIn(claim, uid); named {
			names.Pod, names.PodUID = pod.Name, pod.UID
		}
	}
	return names
}
