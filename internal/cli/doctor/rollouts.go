package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

const componentLabel = "app.kubernetes.io/component"

// checkRollouts looks past the count of ready pods, which an old pod keeps up while its successor fails.
func checkRollouts(c *cluster, check *Check) string {
	if !check.couldRead(c.deployments.err, c.daemonSets.err) {
		return ""
	}
	if check.couldRead(c.componentPods.err) {
		for _, pod := range c.componentPods.value {
			c.judgeComponent(check, pod)
		}
	}
	for _, d := range c.deployments.value {
		c.judgeDeployment(check, d)
	}
	for _, d := range c.daemonSets.value {
		c.judgeAdmission(check, d)
		c.judgeDaemonSet(check, d)
	}
	return "none is under way, and no pod keeps exiting"
}

// judgeComponent reports the first of a pod's containers that keeps exiting or cannot start.
func (c *cluster) judgeComponent(check *Check, pod *corev1.Pod) {
	if pod.DeletionTimestamp != nil || podstate.Ended(pod) {
		return
	}
	name, node := "kerf-"+pod.Labels[componentLabel], cmp.Or(pod.Spec.NodeName, "no node")
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := ptr.Deref(status.State.Waiting, corev1.ContainerStateWaiting{})
		ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
		failsAgain := status.State.Terminated != nil && ended.ExitCode != 0 && status.RestartCount > 0
		switch {
		case ended != nil && (waiting.Reason == "CrashLoopBackOff" || failsAgain || c.inCrashLoop(status)):
			check.add(Finding{
				Severity: Problem, Reason: "ComponentCrashing", Seen: "a pod of " + name + " keeps exiting",
				Remedy: "read its last log; after an upgrade, correct the chart's values or roll back", Command: c.kubectl("%s %s", lastLogArgs(status), pod.Name),
			}, Node{node, lastLogLine(ended)})
			return
		case waiting.Reason != "" && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			check.add(Finding{
				Severity: Problem, Reason: "ComponentNotStarted", Seen: "a pod of " + name + " cannot start",
				Remedy: "see its events, and check the chart's image", Command: c.kubectl("describe pod %s", pod.Name),
			}, Node{node, waiting.Reason})
			return
		}
	}
}

func lastLogArgs(status corev1.ContainerStatus) string {
	if status.State.Running != nil {
		return "logs --previous -c " + status.Name
	}
	return "logs -c " + status.Name
}

// lastLogLine relies on the chart, which makes the end of its log a container's last message.
func lastLogLine(ended *corev1.ContainerStateTerminated) string {
	lines := strings.Split(strings.TrimSpace(ended.Message), "\n")
	return cmp.Or(lines[len(lines)-1], fmt.Sprintf("%s, exit code %d", ended.Reason, ended.ExitCode))
}

func (c *cluster) judgeDeployment(check *Check, d *appsv1.Deployment) {
	for _, condition := range d.Status.Conditions {
		if finding, known := c.knownRefusal(d.Name, &d.Spec.Template.Spec, condition.Message); known && condition.Type == appsv1.DeploymentReplicaFailure {
			check.add(finding)
			return
		}
	}
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentProgressing && condition.Status == corev1.ConditionFalse ||
			condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			check.add(Finding{
				Severity: Problem, Reason: "RolloutStalled", Seen: fmt.Sprintf("the rollout of %s has stalled: %s", d.Name, condition.Message),
				Remedy: "see why its new pods are not ready, or roll back", Command: c.kubectl("describe deployment %s", d.Name),
			})
			return
		}
	}
	// These are the tests of kubectl rollout status, but for availability, which the check components has.
	if s := d.Status; s.ObservedGeneration >= d.Generation && s.UpdatedReplicas >= ptr.Deref(d.Spec.Replicas, 1) && s.Replicas <= s.UpdatedReplicas {
		return
	}
	finding := c.unfinishedRollout("deployment", d.Name, d.Status.UpdatedReplicas, max(d.Status.Replicas, ptr.Deref(d.Spec.Replicas, 1)))
	if d.Spec.Paused {
		finding.Remedy, finding.Command = "it is paused, so resume it", c.kubectl("rollout resume deployment/%s", d.Name)
	}
	check.add(finding)
}

func (c *cluster) judgeDaemonSet(check *Check, d *appsv1.DaemonSet) {
	s := d.Status
	switch {
	case s.ObservedGeneration >= d.Generation && s.UpdatedNumberScheduled >= s.DesiredNumberScheduled:
		return
	case d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		check.add(Finding{
			Severity: Note, Reason: "PodsOutdated", Seen: fmt.Sprintf("%d of %d pods of %s are up to date", s.UpdatedNumberScheduled, s.DesiredNumberScheduled, d.Name),
			Remedy: "the controller replaces each once its node has no MPS claim; without a controller, delete it then",
		})
		return
	}
	finding := c.unfinishedRollout("daemonset", d.Name, s.UpdatedNumberScheduled, s.DesiredNumberScheduled)
	if s.NumberUnavailable > 0 {
		finding.Remedy = "it waits for the pods that are not ready; if that lasts, see the check plugins"
	}
	check.add(finding)
}

func (c *cluster) unfinishedRollout(kind, name string, updated, pods int32) Finding {
	return Finding{
		Severity: Warning, Reason: "RolloutUnfinished", Seen: fmt.Sprintf("%s is being rolled out: %d of %d pods are up to date", name, updated, pods),
		Remedy: "if that lasts, see its new pods' events and logs", Command: c.kubectl("rollout status %s/%s", kind, name),
	}
}
