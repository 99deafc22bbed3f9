package nodepools

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestARequestOutlastsANodeWhoseClaimsShowLate(t *testing.T) {
	w := newWorld(t)
	w.addPool("large", h100)
	w.addPods(2, whole, "")
	w.expect(0, "large large")
	w.register("first", w.standIns()[0], nil, "")
	w.publish("first", "H100-80GB")
	w.expect(time.Second, "large")

	var pods corev1.PodList
	testcheck.Must(t, w.api.List(t.Context(), &pods, client.InNamespace("team")))
	pods.Items[0].Status.NominatedNodeName = "first"
	testcheck.Must(t, w.api.Status().Update(t.Context(), &pods.Items[0]))
	w.expect(time.Second, "large")

	w.removePods()
	w.expect(time.Second, "")
}

// Before Kubernetes 1.35, nothing on a pod shows that it is being bound.
func TestAPodThatIsBeingBoundCountsOnce(t *testing.T) {
	w := newWorld(t)
	w.addPool("large", h100)
	w.addPods(1, "", "resourceClaims: [{name: gpu, resourceClaimName: mine}]")
	var claim resourceapi.ResourceClaim
	w.create(&claim, `{metadata: {namespace: team, name: mine}, spec: {devices: {requests: [
	  {name: gpu, exactly: {deviceClassName: gpu.nvidia.com, allocationMode: ExactCount, count: 1}}]}}}`)
	w.expect(0, "large")
	w.register("first", w.standIns()[0], nil, "")
	w.publish("first", "H100-80GB")

	var gpuNode v1alpha1.GPUNode
	testcheck.Must(t, w.api.Get(t.Context(), client.ObjectKey{Name: "first"}, &gpuNode))
	claim.Status.Allocation = &resourceapi.AllocationResult{Devices: resourceapi.DeviceAllocationResult{Results: []resourceapi.DeviceRequestAllocationResult{
		{Request: "gpu", Driver: gpu.DefaultDriver, Pool: "first", Device: gpuNode.Status.GPUs[0].Name},
	}}}
	gpuNode.Spec.Allocations = []v1alpha1.Allocation{{ClaimReference: v1alpha1.ClaimReference{Namespace: "team", Name: "mine"}}}
	testcheck.Must(t, w.api.Update(t.Context(), &claim))
	testcheck.Must(t, w.api.Update(t.Context(), &gpuNode))
	w.expect(time.Second, "")
}
