package prepare

import (
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// admit repeats what admission, which can be bypassed, demands of a claim. One
// that the node has served before keeps its devices.
func (p *Preparer) admit(claim *resourceapi.ResourceClaim, r request) error {
	if earlier, known := p.Reservations.Claim(r.claim.UID); known && p.sameAllocation(claim, earlier) {
		return nil
	}
	for i, result := range r.results {
		asked, found := rules.RequestOf(claim, result)
		if !found {
			continue
		}
		hold := r.claim.Holds[i]
		if err := asked.CheckAmounts(hold.Use().Form); err != nil {
			return finalError{fmt.Errorf("%w; then recreate the claim", err)}
		}
		// Without the toleration, the claim got its device while that was on offer.
		if !asked.ReachesWithheld() {
			continue
		}
		switch policy, known := p.Policy(r.gpus[hold.GPU]); {
		case !known:
			return fmt.Errorf("the node does not know yet whether device %s is withheld; check that kerf-controller runs", hold.Device)
		case !policy.Allows(hold.Use().Device):
			return finalError{fmt.Errorf("a drain or a GPUPolicy withholds device %s, and request %q tolerates the taint %s; give each toleration the key of another taint, and recreate the claim",
				hold.Device, result.Request, gpu.WithdrawnTaint)}
		}
	}
	return nil
}

// checkVacant keeps a claim off a device that a process without a claim uses,
// as the taint may have come too late. One that tolerates the taint is served.
func (p *Preparer) checkVacant(r request, earlier record.Claim) error {
	taint := resourceapi.DeviceTaint{Key: gpu.StrayTaint, Effect: resourceapi.DeviceTaintEffectNoSchedule}
	for i, hold := range r.claim.Holds {
		tolerated := slices.ContainsFunc(r.results[i].Tolerations, func(t resourceapi.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) })
		if hold.Admin || tolerated || slices.Contains(deviceNames(earlier), hold.Device) {
			continue
		}
		if occupant := p.Occupied(r.gpus[hold.GPU], hold.Use().Device); occupant != "" {
			return fmt.Errorf("device %s: %s", hold.Device, occupant)
		}
	}
	return nil
}
