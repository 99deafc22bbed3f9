package explain

import (
	"context"
	"math"
	"slices"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
)

func holdingOf(c *resourceapi.ResourceClaim, result resourceapi.DeviceRequestAllocationResult) Holding {
	return Holding{Namespace: c.Namespace, Claim: c.Name, Pods: snapshot.PodNames(c), Pool: result.Pool, Device: result.Device, Share: fleet.Share(result)}
}

// holdingsOf lists the devices of an allocated claim.
func holdingsOf(c *resourceapi.ResourceClaim) (holdings []Holding) {
	for _, result := range c.Status.Allocation.Devices.Results {
		holdings = append(holdings, holdingOf(c, result))
	}
	return holdings
}

// InTheWay finds a node on which claims of a demand would fit once the fewest others have left. It returns how
// many those are, and their devices. The node is nil if there is none.
func (cl *Cluster) InTheWay(ctx context.Context, d *Demand, cs Claims) (n *Node, claims int, devices []Holding) {
	// The holders' pods take their CPU and memory with them.
	lasting := slices.DeleteFunc(slices.Clone(d.NodeRules), func(r NodeRule) bool { return r.resource != "" })
	n, leaving := cl.fewestToMove(ctx, cs, admitted(lasting, cl.AllNodes), d.heldClaims)
	if n != nil && cl.shortOf(n, cl.resourcesOf(d.Pod), leaving) != "" {
		n, leaving = cl.fewestToMove(ctx, cs, d.Eligible, d.heldClaims)
	}
	if n == nil {
		n, leaving = cl.otherDeviceToFree(ctx, d, cs)
	}
	for _, c := range leaving {
		devices = append(devices, holdingsOf(c)...)
	}
	return n, len(leaving), devices
}

// fewestToMove finds the node on which the fewest claims are in the way, and those claims. It never counts the
// pod's own.
func (cl *Cluster) fewestToMove(ctx context.Context, cs Claims, nodes []*Node, own []*resourceapi.ResourceClaim) (*Node, []*resourceapi.ResourceClaim) {
	now := cl.CurrentUsage()
	for _, request := range cl.approximateRequests(cs) {
		var best *Node
		var leaving []*resourceapi.ResourceClaim
		limit := math.MaxInt
		for _, n := range nodes {
			if limit == 1 || ctx.Err() != nil {
				break
			}
			var holders []*resourceapi.ResourceClaim
			var picks [][]placement.Pick
			for _, h := range cl.Holders(n.Name) {
				if !slices.Contains(holders, h.Claim) && !slices.Contains(own, h.Claim) {
					holders, picks = append(holders, h.Claim), append(picks, n.machine.Picks(fleet.Held(h.Claim)))
				}
			}
			if blockers, found := placement.Blockers(now.nodes[n.index], request, picks, limit, now.mix); found && len(blockers) > 0 {
				best, leaving, limit = n, nil, len(blockers)
				for _, i := range blockers {
					leaving = append(leaving, holders[i])
				}
			}
		}
		if best != nil && cl.CheckFit(ctx, cs, []*Node{best}, cl.usageWithout(best, leaving)).Verdict == Fits {
			return best, leaving
		}
	}
	return nil, nil
}

// approximateRequests are requests that placement can judge, and that come close to some
// claims: without their constraints, and with each request's first, second or later alternative.
func (cl *Cluster) approximateRequests(cs Claims) (requests []*placement.Request) {
	if request, err := cl.placementRequest(cs.specs()...); err == nil {
		return []*placement.Request{request}
	}
	for choice, more := 0, true; more; choice++ {
		var parts []resourceapi.DeviceClaim
		more = false
		for _, c := range cs {
			for _, request := range c.Requests {
				alternatives := fleet.AlternativesOf(request)
				more = more || choice+1 < len(alternatives)
				if a := alternatives[min(choice, len(alternatives)-1)]; cl.singleRequest(a) != nil {
					parts = append(parts, fleet.ClaimFor(a))
				}
			}
		}
		if request, err := cl.placementRequest(parts...); err == nil {
			requests = append(requests, request)
		}
	}
	return requests
}
