package doctor

import (
	"context"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

// foreignDevice is one that a claim has from another driver than the one examined.
type foreignDevice struct {
	claim string
	resourceapi.DeviceRequestAllocationResult
}

func readForeignDevices(ctx context.Context, client kubernetes.Interface, driver string) (s source[[]foreignDevice]) {
	s.err = snapshot.Each(ctx, client.ResourceV1().ResourceClaims(metav1.NamespaceAll).List, metav1.ListOptions{}, func(claim *resourceapi.ResourceClaim) {
		if claim.Status.Allocation == nil {
			return
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			if result.Driver != driver {
				s.value = append(s.value, foreignDevice{claim.Namespace + "/" + claim.Name, result})
			}
		}
	})
	return s
}

// findRenamed finds the claims that a plugin prepared under another driver name, as before a helm rollback.
func (c *cluster) findRenamed(check *Check) {
	if c.otherDriver() != "" || !check.has(c.foreignDevices.err) {
		return
	}
	gpus := map[string][]v1alpha1.GPUStatus{}
	for _, node := range c.gpuNodes.value {
		gpus[node.Name] = node.Status.GPUs
	}
	for _, d := range c.foreignDevices.value {
		if slices.ContainsFunc(gpus[d.Pool], func(g v1alpha1.GPUStatus) bool { return strings.HasPrefix(d.Device+"-", g.Name+"-") }) {
			check.add(Finding{
				Severity: Problem, Reason: "ClaimsOfOtherName", Seen: "claims have Kerf's GPUs under the driver name " + d.Driver + ", which no plugin serves, so their pods cannot end",
				Remedy: "go back to that name until they have ended", Command: c.helm("--set driverName=" + d.Driver),
			}, Node{d.Pool, d.claim})
		}
	}
}
