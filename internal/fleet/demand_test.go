package fleet

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/placement"
)

func TestDemandOf(t *testing.T) {
	const gpus, partitions, implicit = "nvidia.com/gpu", "nvidia.com/mig-1g.5gb", corev1.ResourceName(resourceapi.ResourceDeviceClassPrefix + "slow")
	classes := ChartClasses(driver)
	classes["slow"] = classes[SharedClass].DeepCopy()
	classes["slow"].Name = "slow"
	classes["slow"].Spec.Config = []resourceapi.DeviceClassConfiguration{{DeviceConfiguration: withSharing(claim(), every("Long")).Config[0].DeviceConfiguration}}

	type containers = []corev1.Container
	asking := func(name corev1.ResourceName, amount string) corev1.Container {
		return corev1.Container{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{name: resource.MustParse(amount)}}}
	}
	sidecar := asking(gpus, "1")
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)

	// Each claim is given as its count, its class and the terms to which it is confined.
	type summary struct {
		Resources placement.Resources
		Claims    []string
		Extended  []corev1.ResourceName
	}
	for name, c := range map[string]struct {
		init, containers containers
		own              []resourceapi.DeviceClaim
		want             summary
	}{
		"CPU and memory add up": {
			containers: containers{asking("cpu", "1"), asking("cpu", "500m"), asking("memory", "1Ki")},
			want:       summary{Resources: placement.Resources{MilliCPU: 1500, Memory: 1024}},
		},
		"a claim for each container and sidecar, and one for the rest of an init container's": {
			init: containers{asking(gpus, "7"), sidecar}, containers: containers{asking(gpus, "2"), {}},
			want: summary{Claims: []string{"1 gpu.nvidia.com { }", "2 gpu.nvidia.com { }", "4 gpu.nvidia.com { }"}, Extended: []corev1.ResourceName{gpus}},
		},
		"own claims first, and then resources by name": {
			containers: containers{asking(partitions, "2"), asking(gpus, "1")}, own: []resourceapi.DeviceClaim{claim(want(3, MIGClass, ""))},
			want: summary{Claims: []string{"3 mig.nvidia.com { }", "1 gpu.nvidia.com { }", "2 1g.5gb.mig.nvidia.com { }"}, Extended: []corev1.ResourceName{gpus, partitions}},
		},
		"none of a resource, and one that no class serves": {
			containers: containers{asking(gpus, "0"), asking("example.com/nic", "1")},
		},
		"an MPS share is confined to the pod's namespace": {
			own:  []resourceapi.DeviceClaim{claim(sized(want(1, MPSClass, ""), "compute", "100"))},
			want: summary{Claims: []string{"1 mps.gpu.nvidia.com {team }"}},
		},
		"an extended resource is confined by its class's config": {
			containers: containers{asking(implicit, "1")},
			want:       summary{Claims: []string{"1 slow { Long}"}, Extended: []corev1.ResourceName{implicit}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Spec: corev1.PodSpec{InitContainers: c.init, Containers: c.containers}}
			pod.Namespace = "team"
			d := New(driver, features).DemandOf(pod, c.own, classes, classes.Extended())
			got := summary{Resources: d.Resources, Extended: d.Extended}
			for _, claim := range d.Claims {
				r := claim.Requests[0].Exactly
				got.Claims = append(got.Claims, fmt.Sprint(r.Count, " ", r.DeviceClassName, " ", sharing.TermsIn(driver, r.Selectors)))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			for _, claim := range c.own {
				if len(claim.Requests[0].Exactly.Selectors) > 0 {
					t.Error("the caller's claim was changed")
				}
			}
		})
	}
}
