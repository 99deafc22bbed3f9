package plugin

import (
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

func TestASharerIsEvictedOnlyIfItsSuccessorWouldGoElsewhere(t *testing.T) {
	for name, change := range map[string]func(*resourceapi.ResourceClaim, *state.ConflictError){
		"":           func(*resourceapi.ResourceClaim, *state.ConflictError) {},
		"an overlap": func(_ *resourceapi.ResourceClaim, e *state.ConflictError) { e.Disagrees = false },
		"its own pod's": func(_ *resourceapi.ResourceClaim, e *state.ConflictError) {
			e.Holder.Pods = []record.Pod{{Name: "pod"}}
		},
		"lacks selectors": func(c *resourceapi.ResourceClaim, _ *state.ConflictError) {
			c.Spec.Devices.Requests[0].Exactly.Selectors = nil
		},
		"an extended resource": func(c *resourceapi.ResourceClaim, _ *state.ConflictError) {
			c.Annotations = map[string]string{resourceapi.ExtendedResourceClaimAnnotation: "true"}
		},
	} {
		share := fleet.ClaimFor(resourceapi.ExactDeviceRequest{Capacity: &resourceapi.CapacityRequirements{
			Requests: map[resourceapi.QualifiedName]resource.Quantity{"compute": resource.MustParse("100")},
		}})
		claim, conflict := &resourceapi.ResourceClaim{}, &state.ConflictError{Disagrees: true}
		claim.Spec.Devices = sharing.Confine(gpu.DefaultDriver, "team", share, fleet.Classes{})
		claim.Status.ReservedFor = []resourceapi.ResourceClaimConsumerReference{{Resource: "pods", Name: "pod"}}
		change(claim, conflict)
		if got := newFailures(gpu.DefaultDriver).termsDiffer(claim, conflict); got != (name == "") {
			t.Errorf("%q: evicted is %t", name, got)
		}
	}
}
