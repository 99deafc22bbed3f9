package packing

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

const (
	kerf  = cluster.SchedulerDeployment
	stock = corev1.DefaultSchedulerName
	claim = `resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]`
	group = `schedulingGroup: {podGroupName: gang}`
)

// route returns the scheduler of a pod with some more YAML in its metadata and spec.
func (e *env) route(metadata, spec string) string {
	e.t.Helper()
	pod := rig.Plain("probe").Pod
	must(e.t, yaml.UnmarshalStrict(fmt.Appendf(nil, "{metadata: {%s}, spec: {%s}}", metadata, spec), pod))
	pod, err := e.Client.CoreV1().Pods(pod.Namespace).Create(e.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	must(e.t, err)
	return pod.Spec.SchedulerName
}

func testRouting(e *env) {
	limit := func(limit string) string {
		return fmt.Sprintf(`[{name: a, image: a}, {name: b, image: b, resources: {limits: {%s}}}]`, limit)
	}
	owner := func(kind string) string {
		return fmt.Sprintf(`ownerReferences: [{apiVersion: apps/v1, kind: %s, name: a, uid: a, controller: true}]`, kind)
	}
	for _, c := range []struct{ metadata, spec, want string }{
		{"", claim, kerf},
		{owner("ReplicaSet"), claim, kerf},
		{"namespace: kerf-system", claim, kerf},
		{"labels: {app.kubernetes.io/name: kerf}", claim, kerf},
		{"", "containers: " + limit("nvidia.com/gpu: 1"), kerf},
		{"", "initContainers: " + limit("nvidia.com/gpu: 2"), kerf},
		{"", "containers: " + limit("nvidia.com/mig-1g.10gb: 1"), kerf},
		{"", "containers: " + limit("deviceclass.resource.kubernetes.io/mig.nvidia.com: 1"), kerf},
		{"labels: {scheduling.x-k8s.io/pod-group: a}", "", kerf},
		{"labels: {kueue.x-k8s.io/pod-group-name: a}", "", kerf},
		{"annotations: {scheduling.k8s.io/group-name: a}", "", kerf},

		{"", "", stock},
		{"", "containers: " + limit("nvidia.com/gpu: 0"), stock},
		{"", "containers: " + limit("example.com/fpga: 1"), stock},
		{"", claim + ", schedulerName: other", "other"},
		{"", claim + ", nodeName: a", stock},
		{"", claim + ", priorityClassName: system-node-critical", stock},
		{"", claim + ", priorityClassName: system-cluster-critical", stock},
		{"annotations: {kubernetes.io/config.mirror: a}", "nodeName: a, containers: " + limit("nvidia.com/gpu: 1"), stock},
		{owner("DaemonSet"), claim, stock},
		{"namespace: kube-system", claim, stock},
		{"namespace: kerf-system, labels: {app.kubernetes.io/name: kerf}", claim, stock},
		// Without its gate, kerf-scheduler would break a gang up.
		{"", claim + ", " + group, stock},
	} {
		expect(e.t, fmt.Sprintf("the scheduler of {%s} {%s}", c.metadata, c.spec), e.route(c.metadata, c.spec), c.want)
	}
}

func testApplyingTwice(e *env) {
	const exported = `{apiVersion: v1, kind: Pod, metadata: {name: %s, labels: {round: %s}},
  spec: {schedulerName: default-scheduler, containers: [{name: main, image: a, resources: {limits: {nvidia.com/gpu: "1"}}}]}}`
	ctx, pods := e.t.Context(), e.Client.CoreV1().Pods(rig.Namespace)
	for name, apply := range map[string][]string{"client": {"apply"}, "server": {"apply", "--server-side"}} {
		for _, round := range []string{"first", "first", "second"} {
			_, err := e.Feed(ctx, fmt.Sprintf(exported, name, round), apply...)
			must(e.t, err)
		}
		pod, err := pods.Get(ctx, name, metav1.GetOptions{})
		must(e.t, err)
		expect(e.t, "the applied pod", pod.Labels["round"]+" "+pod.Spec.SchedulerName, "second "+kerf)

		pod.Spec.SchedulerName = stock
		pod, err = pods.Update(ctx, pod, metav1.UpdateOptions{})
		must(e.t, err)
		expect(e.t, "the scheduler of the replaced pod", pod.Spec.SchedulerName, kerf)
	}
}

// routeGroups turns on the chart's gate for PodGroups, unless an earlier test has.
func (e *env) routeGroups() {
	e.t.Helper()
	if e.route("", group) == kerf {
		return
	}
	e.InstallChart(e.t, "scheduler.featureGates.GenericWorkload=true")
	eventually(e.t, func() error {
		if got := e.route("", group); got != kerf {
			return fmt.Errorf("a member without devices goes to %s", got)
		}
		return nil
	})
}

func testPodGroup(e *env) {
	e.routeGroups()
	expect(e.t, "the scheduler of a member with a node", e.route("", group+", nodeName: a"), kerf)
	expect(e.t, "the scheduler of a system group", e.route("namespace: kube-system", group+", "+claim), stock)

	var gang schedulingv1beta1.PodGroup
	must(e.t, yaml.UnmarshalStrict([]byte(`{metadata: {name: gang}, spec: {schedulingPolicy: {gang: {minCount: 4}}}}`), &gang))
	_, err := e.Client.SchedulingV1beta1().PodGroups(rig.Namespace).Create(e.t.Context(), &gang, metav1.CreateOptions{})
	must(e.t, err)
	members := append(rig.Burst("worker", []string{"4g.40gb", "4g.40gb", "3g.40gb"}), rig.Plain("launcher"))
	for _, w := range members {
		w.Pod.Spec.SchedulingGroup = &corev1.PodSchedulingGroup{PodGroupName: &gang.Name}
	}
	e.addNodes("H100-80GB:2", rig.Nodes(1)...)
	e.Installed.Run(e.t, rig.Kerf, "--feature-gates=GenericWorkload=true")
	e.place(members...)
	expect(e.t, "members with a partition", len(e.audit()), 3)
}
