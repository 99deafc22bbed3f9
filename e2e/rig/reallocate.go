package rig

import (
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Reallocate takes a claim's devices back, and gives it others under the same UID.
func (r *Rig) Reallocate(claim *resourceapi.ResourceClaim, change func(i int, result *resourceapi.DeviceRequestAllocationResult)) {
	r.tb.Helper()
	allocation := claim.Status.Allocation.DeepCopy()
	for i := range allocation.Devices.Results {
		change(i, &allocation.Devices.Results[i])
	}
	for _, status := range []resourceapi.ResourceClaimStatus{{}, {Allocation: allocation}} {
		// The plugin writes to the status too.
		claim.Status, claim.ResourceVersion = status, ""
		updated, err := r.Client.ResourceV1().ResourceClaims(Namespace).UpdateStatus(r.tb.Context(), claim, metav1.UpdateOptions{})
		r.Must(err)
		*claim = *updated
	}
}
