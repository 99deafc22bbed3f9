package fleet

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAnExtendedResourceIsARequestForEachLastingContainer(t *testing.T) {
	const name = "nvidia.com/gpu"
	asking := func(count string) corev1.Container {
		return corev1.Container{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{name: resource.MustParse(count)}}}
	}
	sidecar := asking("1")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	pod := &corev1.Pod{Spec: corev1.PodSpec{InitContainers: []corev1.Container{asking("7"), sidecar}, Containers: []corev1.Container{asking("2"), {}}}}

	var got []int64
	for _, claim := range claimsForExtended(pod, name, 7, "gpu") {
		got = append(got, claim.Requests[0].Exactly.Count)
	}
	if want := []int64{1, 2, 4}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
