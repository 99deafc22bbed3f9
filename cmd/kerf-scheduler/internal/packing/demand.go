package packing

import (
	"errors"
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
	// Demand has only the unallocated claims, and uids are those of the pod's own among them.
	fleet.Demand
	uids []types.UID
	// heldUIDs are the pod's claims that are allocated already. leftover says that one is from an earlier try at binding it.
	heldUIDs []types.UID
	leftover bool
}

func (d demand) holdsClaims() bool { return len(d.heldUIDs) > 0 }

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
			consumers := claim.Status.ReservedFor
			d.heldUIDs = append(d.heldUIDs, claim.UID)
			d.leftover = d.leftover || len(consumers) == 1 && consumers[0].UID == pod.UID && claim.Status.Allocation != nil && claim.Status.Allocation.NodeSelector != nil
		} else {
			own, d.uids = append(own, claim.Spec.Devices), append(d.uids, claim.UID)
		}
	}
	d.Demand = p.fleet.DemandOf(pod, own, p.overlay.DeviceClasses(), p.overlay.DeviceClassResolver())
	if len(d.Extended) == 0 {
		return d, nil
	}
	if i := slices.IndexFunc(all, func(claim *resourceapi.ResourceClaim) bool {
		return metav1.IsControlledBy(claim, pod) && claim.Annotations[resourceapi.ExtendedResourceClaimAnnotation] == "true"
	}); i >= 0 {
		d.heldUIDs, d.leftover = append(d.heldUIDs, all[i].UID), true
	}
	return d, nil
}

// optionsFor gives a demand that placement cannot judge one option with no needs. Current says that the fleet is.
func (p *Plugin) optionsFor(d demand, current bool) (options *fleet.Options, unjudged fleet.Unjudged, err error) {
	if err := p.fleet.Vet(d.Claims, p.overlay.DeviceClasses()); err != nil {
		return nil, "", err
	}
	options, err = p.fleet.Options(d.Claims, p.overlay.DeviceClasses())
	switch {
	case errors.Is(err, fleet.TooCostly), errors.Is(err, fleet.OutOfTime):
		return nil, "", err
	case d.holdsClaims(), !current && len(d.Claims) > 0:
		unjudged = heldClaim
	case err != nil && !errors.As(err, &unjudged):
		return nil, "", err
	}
	if unjudged != "" {
		options = fleet.Only(&placement.Request{})
	}
	for _, r := range options.Requests {
		r.Resources = d.Resources
	}
	return options, unjudged, nil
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
