package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

// The shared clusters have only the stock scheduler, except during this test.
func TestKerfSchedulerOnRealNodes(t *testing.T) {
	e := use(t)
	t.Cleanup(func() { e.must(e.Install(e.ctx(), quick...)) })
	e.must(e.Install(t.Context(), cluster.WithScheduler, "plugin.extraArgs={--retry-for=1s}"))

	t.Run("runs the examples", func(t *testing.T) {
		e := use(t)
		for _, pod := range e.runExamples() {
			if pod.Spec.SchedulerName != cluster.SchedulerDeployment {
				t.Errorf("pod %s went to %s", pod.Name, pod.Spec.SchedulerName)
			}
		}
	})
	t.Run("preempts a partition for a whole GPU", func(t *testing.T) {
		e := use(t)
		team := e.namespace("preemption")
		e.apply(`{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 100}`)
		e.run(workload{namespace: team, name: "victim", class: "mig.nvidia.com", selector: firstH100})
		bystander := e.run(workload{namespace: team, name: "bystander", class: "mig.nvidia.com", selector: "a.index == 1"})
		e.checkInside(e.run(workload{namespace: team, name: "urgent", class: "gpu.nvidia.com", selector: firstH100, pod: "priorityClassName: urgent"}))
		e.awaitEvent(team, "Preempted", "Preempted by")
		e.checkUndisturbed(bystander)
	})
	t.Run("runs a gang with the default gates", func(t *testing.T) {
		e := use(t)
		team := e.namespace("gang")
		e.kubectl("apply", "--namespace", team, "--filename=deployments/queues/gang-job.yaml")
		e.kubectl("wait", "job/train", "--namespace", team, "--for=condition=Complete")
		for _, pod := range e.pods(team, "job-name=train") {
			if gpus := strings.Count(e.kubectl("logs", pod.Name, "--namespace", team), "UUID: GPU-"); gpus != 2 || pod.Spec.SchedulerName != cluster.SchedulerDeployment {
				t.Errorf("pod %s went to %s, and saw %d GPUs", pod.Name, pod.Spec.SchedulerName, gpus)
			}
		}
	})
	t.Run("has a replica that takes over", func(t *testing.T) {
		e := use(t)
		holder := e.kubectl("get", "lease/kerf-scheduler", "--namespace", cluster.Namespace, "--output=jsonpath={.spec.holderIdentity}")
		leader, _, _ := strings.Cut(holder, "_")
		e.kubectl("wait", "pdb/kerf-scheduler", "--namespace", cluster.Namespace, "--for=jsonpath={.status.disruptionsAllowed}=1")
		e.kubectl("delete", "pod", leader, "--namespace", cluster.Namespace)
		e.run(workload{namespace: e.namespace("takeover"), name: "small", class: "mig.nvidia.com"})
	})

	e.kubectl("scale", "deployment/kerf-scheduler", "--namespace", cluster.Namespace, "--replicas=0")
	e.kubectl("delete", "pods", "--namespace", cluster.Namespace, "--selector=app.kubernetes.io/component=scheduler")
	t.Run("loses a race, and the loser recovers", func(t *testing.T) { use(t).checkRace() })
	t.Run("is turned off", func(t *testing.T) {
		e := use(t)
		waiting := workload{namespace: e.namespace("unrouted"), name: "waiting", class: "mig.nvidia.com"}
		e.apply(waiting.manifests()...)
		e.checkUnroutes("unrouted/waiting-0", "upgrade", cluster.Release, "helm/kerf", "--reuse-values", "--set", "scheduler.enabled=false")
		e.remove(waiting)
		e.run(waiting)
	})
}

// checkRace has both schedulers give away one GPU. The chart's replicas are
// down, and a process whose news of claims can be held back stands in for them.
func (e *env) checkRace() {
	const either = `a.architecture == "Hopper" && a.index in [0, 1]`
	team := e.namespace("race")
	loser := workload{namespace: team, name: "loser", class: "gpu.nvidia.com", selector: either}
	e.apply(loser.template(), loser.replicaSet())
	var doomed corev1.Pod
	e.eventually(func() error {
		pods := e.pods(team, "app=loser")
		if len(pods) == 0 || len(pods[0].Status.ResourceClaimStatuses) == 0 {
			return fmt.Errorf("%d pods, and no claim", len(pods))
		}
		doomed = pods[0]
		return nil
	})
	e.kubectl("cordon", "node-1")
	var proxy controllerrig.Proxy
	schedulerrig.Find(e.t, e.Cluster).Via(e.t, &proxy).Run(e.t, schedulerrig.Kerf)
	resume := proxy.Stall("resourceclaims")
	defer resume()

	// Its priority keeps this pod with the stock scheduler.
	winner := e.run(workload{namespace: team, name: "winner", class: "gpu.nvidia.com", selector: firstH100,
		pod: "priorityClassName: system-cluster-critical, tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]"})
	e.kubectl("uncordon", "node-1")
	e.kubectl("wait", "pod/"+doomed.Name, "--namespace", team, "--for=condition=PodScheduled")
	resume()

	e.awaitEvent(team, "FailedPrepareDynamicResources", "held by claim race/winner-0")
	e.awaitEvent(team, "ClaimUnservable", "Evicted, because")
	recovered := e.awaitRunning(team, "app=loser", 1)
	if recovered[0].UID == doomed.UID || winner[0].Spec.SchedulerName != corev1.DefaultSchedulerName {
		e.t.Errorf("pod %s runs, and %s placed the winner", recovered[0].Name, winner[0].Spec.SchedulerName)
	}
	e.checkInside(recovered)
	e.checkUndisturbed(winner)
}

// checkUnroutes runs a helm command that must end the routing, and name one pod as waiting.
func (e *env) checkUnroutes(waiting string, args ...string) {
	e.t.Helper()
	output, err := e.HelmCommand(e.ctx(), append(args, "--namespace", cluster.Namespace)...).CombinedOutput()
	if err != nil || !strings.Contains(string(output), waiting+": delete it") || strings.Count(string(output), ": delete it") != 1 {
		e.t.Fatalf("helm %s: %v\n%s", args[0], err, output)
	}
	if e.routes() {
		e.t.Error("the routing is still there")
	}
}

func (e *env) routes() bool {
	e.t.Helper()
	bindings, err := e.Client.AdmissionregistrationV1().MutatingAdmissionPolicyBindings().List(e.ctx(), metav1.ListOptions{FieldSelector: "metadata.name=kerf-scheduler"})
	e.must(err)
	return len(bindings.Items) > 0
}
