package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// whyNoOtherDevice says which other driver's device, such as a NIC, is lacking
// on the nodes that have room for the GPUs. It is empty if none is to blame.
func (cl *Cluster) whyNoOtherDevice(ctx context.Context, cs Claims, nodes []*Node, usage *Usage) string {
	for at, req := range cs.All() {
		if !cl.IsForOtherDriver(req) {
			continue
		}
		mayFit := cl.quickCheck(cs, usage)
		nodes := slices.DeleteFunc(slices.Clone(nodes), func(n *Node) bool { return !mayFit(n) })
		if len(nodes) == 0 || cl.checkWithAllocator(ctx, cs.Only(at), nodes, usage).Verdict != DoesNotFit {
			continue
		}
		var holders []string
		for _, n := range nodes {
			for _, c := range cl.otherDriverHolders(n, req.DeviceClassName) {
				holders = append(holders, c.Namespace+"/"+c.Name)
			}
		}
		reason := fmt.Sprintf("no node with room for the rest has a free device of class %s for request %s", req.DeviceClassName, cs.NameAt(at))
		if len(holders) > 0 {
			reason += "; such devices are held by " + plural.FirstFew(holders, 3)
		}
		return reason
	}
	return ""
}

// otherDriverHolders are the claims that have a device of a class on a node.
func (cl *Cluster) otherDriverHolders(n *Node, class string) (holders []*resourceapi.ResourceClaim) {
	for _, c := range cl.Claims {
		ofClass := func(result resourceapi.DeviceRequestAllocationResult) bool {
			name, _, _ := strings.Cut(result.Request, "/")
			return result.Driver != cl.Driver && slices.ContainsFunc(c.Spec.Devices.Requests, func(r resourceapi.DeviceRequest) bool {
				return r.Name == name && slices.ContainsFunc(fleet.AlternativesOf(r), func(req ExactRequest) bool { return req.DeviceClassName == class })
			})
		}
		if slices.ContainsFunc(fleet.Held(c), ofClass) && pinnedBy(c).admits(n) {
			holders = append(holders, c)
		}
	}
	return holders
}

// IsForOtherDriver says whether a request's class is for other drivers' devices.
func (cl *Cluster) IsForOtherDriver(req ExactRequest) bool {
	class := ExactRequest{DeviceClassName: req.DeviceClassName, AllocationMode: resourceapi.DeviceAllocationModeExactCount, Count: 1}
	_, err := cl.fleet.Request([]resourceapi.DeviceClaim{fleet.ClaimFor(class)}, cl.Classes)
	return errors.Is(err, fleet.OtherDriver) && cl.Trace(class, cl.AllNodes).Selected.Count() == 0
}

// otherDeviceToFree looks for one claim whose end would free the other driver's device that is lacking.
func (cl *Cluster) otherDeviceToFree(ctx context.Context, d *Demand, cs Claims) (*Node, []*resourceapi.ResourceClaim) {
	for _, req := range cs.All() {
		if !cl.IsForOtherDriver(req) {
			continue
		}
		for _, n := range d.Eligible {
			for leaving := range slices.Chunk(cl.otherDriverHolders(n, req.DeviceClassName), 1) {
				if ctx.Err() == nil && !slices.Contains(d.heldClaims, leaving[0]) && cl.CheckFit(ctx, cs, []*Node{n}, cl.usageWithout(n, leaving)).Verdict == Fits {
					return n, leaving
				}
			}
		}
	}
	return nil, nil
}
