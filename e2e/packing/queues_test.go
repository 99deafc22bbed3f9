package packing

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

func testGang(e *env) {
	e.routeGroups()
	_, err := e.Kubectl(e.t.Context(), "create", "--validate=false", "--filename=deployments/queues/gang.yaml")
	must(e.t, err)
	e.addNodes("H100-80GB:4", rig.Nodes(2)...)
	blocker := e.hold(second, 0, "gpu", 0)
	e.Installed.Run(e.t, rig.Kerf, "--feature-gates=GenericWorkload=true")

	var workers []rig.Workload
	for i := range 8 {
		w := rig.Claiming(fmt.Sprint("worker-", i), "gpu.nvidia.com", 1)
		w.Pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: new("training")}
		workers = append(workers, w)
	}
	e.AddClaims(e.t, workers...)
	before := e.claimVersions(workers)
	e.AddPods(e.t, workers...)
	for _, w := range workers {
		e.await(w, func(pod *corev1.Pod) bool { return rig.Verdict(pod) != "" })
	}
	// Not even in the scheduler's memory does the gang keep the seven free GPUs.
	others := []rig.Workload{rig.Claiming("four", "gpu.nvidia.com", 4), rig.Claiming("three", "gpu.nvidia.com", 3)}
	expect(e.t, "the nodes of other pods", e.place(others...), []string{first, second})
	// A claim that was allocated for a moment would have a new version.
	expect(e.t, "the versions of the waiting gang's claims", e.claimVersions(workers), before)

	e.Remove(e.t, rig.Names(append(others, blocker))...)
	for _, w := range workers {
		e.await(w, rig.Bound)
	}
	expect(e.t, "workers with a device", len(e.audit()), 8)
	expect(e.t, "their GPUs", len(e.gpus("worker")), 8)
}

func (e *env) claimVersions(workloads []rig.Workload) (versions []string) {
	for _, w := range workloads {
		claim, err := e.Client.ResourceV1().ResourceClaims(rig.Namespace).Get(e.t.Context(), w.Claim.Name, metav1.GetOptions{})
		must(e.t, err)
		versions = append(versions, claim.ResourceVersion)
	}
	return versions
}

func testProfileResources(e *env) {
	e.start("H100-80GB:1", rig.Nodes(1)...)
	for pod, name := range map[string]corev1.ResourceName{
		"small": "nvidia.com/mig-1g.10gb", "media": "nvidia.com/mig-1g.10gb.me", "large": "nvidia.com/mig-3g.40gb",
	} {
		w := rig.Plain(pod)
		w.Pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{name: resource.MustParse("1")}
		e.place(w)
	}
	got := map[string]string{}
	for _, claim := range e.claims() {
		got[claim.Status.ReservedFor[0].Name] = e.devices[claim.Status.Allocation.Devices.Results[0].Device].Kind
	}
	expect(e.t, "the profiles", got, map[string]string{"small": "1g.10gb", "media": "1g.10gb+me", "large": "3g.40gb"})
	e.checkFast()
}
