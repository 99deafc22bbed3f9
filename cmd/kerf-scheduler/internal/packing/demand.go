package packing

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// The scheduler's own reasons to leave a pod to upstream.
const (
	// heldClaim is one that is allocated, in flight or left from an earlier
	// attempt. Only upstream's Filter and PostFilter free those.
	heldClaim fleet.Unjudged = "held_claim"
	// disagreed is a pod whose placement upstream has refused.
	disagreed fleet.Unjudged = "disagreement"
)

// demand is what a pod asks of a node.
type demand struct {
	// Demand has only the unallocated claims, and uids are those of the pod's own among them.
	fleet.Demand
	uids []types.UID
	// held says that one of the pod's claims is allocated already.
	held bool
}

func (p *Plugin) demandOf(pod *corev1.Pod, all []*resourceapi.ResourceClaim) (demand, error) {
	var d demand
	var own []resourceapi.DeviceClaim
	tracker := p.overlay.ResourceClaims()
	for _, podClaim := range pod.Spec.ResourceClaims {
		name, _, err := resourceclaim.Name(pod, &podClaim)
		if err != nil {
			return demand{}, err
		}
		if name == nil {
			continue
		}
		claim, err := tracker.Get(pod.Namespace, *name)
		if err != nil {
			return demand{}, err
		}
		if claim.Status.Allocation != nil || tracker.GetPendingAllocation(claim.UID) != nil {
			d.held = true
		} else {
			own, d.uids = append(own, claim.Spec.Devices), append(d.uids, claim.UID)
		}
	}
	d.Demand = p.fleet.DemandOf(pod, own, p.overlay.DeviceClasses(), p.overlay.DeviceClassResolver())
	if len(d.Extended) == 0 {
		return d, nil
	}
	d.held = d.held || slices.ContainsFunc(all, func(claim *resourceapi.ResourceClaim) bool {
		return metav1.IsControlledBy(claim, pod) && claim.Annotations[resourceapi.ExtendedResourceClaimAnnotation] == "true"
	})
	return d, nil
}

// spreads warns of a value that means nothing, and then packs.
func (p *Plugin) spreads(pod *corev1.Pod) bool {
	value := pod.Annotations[fleet.PlacementAnnotation]
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "spread":
		return true
	case "pack", "":
	default:
		p.warn(pod, "InvalidAnnotation", `%s is %.64q, so the pod is packed: write "spread" or "pack"`, fleet.PlacementAnnotation, value)
	}
	return false
}
