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
	"github.com/kerf-gpu/kerf/internal/placement"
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
	resources placement.Resources
	// claims are the unallocated ones, and those that extended resources stand for.
	claims []resourceapi.DeviceClaim
	uids   []types.UID
	// extended are the extended resources that a DeviceClass serves.
	extended []corev1.ResourceName
	// held says that one of the pod's claims is allocated already.
	held bool
}

func (p *Plugin) demandOf(pod *corev1.Pod, all []*resourceapi.ResourceClaim) (demand, error) {
	var d demand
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
			d.claims, d.uids = append(d.claims, claim.Spec.Devices), append(d.uids, claim.UID)
		}
	}
	asked := p.fleet.DemandOf(pod, d.claims, p.overlay.DeviceClasses(), p.overlay.DeviceClassResolver())
	d.resources, d.claims, d.extended = asked.Resources, asked.Claims, asked.Extended
	if len(d.extended) == 0 {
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
