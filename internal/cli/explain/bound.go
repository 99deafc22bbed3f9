package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// slowStart is how long a pod may be on its node without a sandbox before that is a problem.
const slowStart = time.Minute

// checkBound looks at a pod that has a node, or that is past needing one.
func (cl *Cluster) checkBound(ctx context.Context, d *Demand) error {
	pod := d.Pod
	if pod.DeletionTimestamp != nil {
		d.fail(terminating(pod))
	}
	if pod.Status.Phase == corev1.PodFailed {
		d.fail(sentenceOf("It has failed", pod.Status.Reason, pod.Status.Message))
	}
	if i := slices.IndexFunc(cl.AllNodes, func(n *Node) bool { return n.Name == pod.Spec.NodeName }); cl.NodesKnown && pod.Spec.NodeName != "" {
		if i < 0 || !cl.AllNodes[i].registered {
			d.fail(fmt.Sprintf("Its node %s is no longer in the cluster.", pod.Spec.NodeName))
		} else if isDown(cl.AllNodes[i].Node) {
			d.fail(fmt.Sprintf("Its node %s is not Ready, so what the pod's status says may be out of date.", pod.Spec.NodeName))
		}
	}
	troubled := false
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		cl.checkDeviceHealth(d, status)
		if trouble := containerTrouble(status); trouble != "" && pod.DeletionTimestamp == nil {
			troubled = true
			d.fail(trouble)
		}
	}
	if troubled {
		if err := cl.checkOverrun(ctx, d); err != nil {
			return err
		}
	}
	// A sandbox is made only after its devices have been prepared.
	if pod.DeletionTimestamp != nil || pod.Status.Phase != corev1.PodPending || podstate.Condition(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionTrue {
		return nil
	}
	bound := podstate.Condition(pod, corev1.PodScheduled).LastTransitionTime.Time
	if bound.IsZero() {
		bound = pod.CreationTimestamp.Time
	}
	event, err := cl.lastWarning(ctx, d.Result, func(e *corev1.Event) bool {
		return e.InvolvedObject.UID == pod.UID && (e.Reason == "FailedPrepareDynamicResources" || e.Source.Component == "kubelet")
	})
	switch {
	case event != nil:
		d.fail("The kubelet last said: " + event.Message)
	case time.Since(bound) > slowStart:
		d.fail(fmt.Sprintf("The kubelet has not started it in %s. kerf doctor checks the node's plugin.", duration.HumanDuration(time.Since(bound))))
	default:
		d.addUnchecked("whether its devices can be prepared, as the kubelet has not started it yet")
	}
	return err
}

// checkOverrun tells what a container's exit code does not.
func (cl *Cluster) checkOverrun(ctx context.Context, d *Demand) error {
	event, err := cl.lastWarning(ctx, d.Result, func(e *corev1.Event) bool {
		return e.InvolvedObject.UID == d.Pod.UID && e.Reason == v1alpha1.MemoryExceededReason
	})
	if event != nil {
		d.fail(sentenceOf(event.Message))
	}
	return err
}

func isDown(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }) && !podstate.NodeReady(n)
}

// terminating goes by the deletion timestamp, which is the end of the grace period.
func terminating(pod *corev1.Pod) string {
	overdue := time.Since(pod.DeletionTimestamp.Time)
	if overdue < 0 {
		return fmt.Sprintf("It is being deleted, and has %s left to end.", duration.HumanDuration(-overdue))
	}
	text := fmt.Sprintf("It is stuck in Terminating, %s past its grace period. ", duration.HumanDuration(overdue))
	if len(pod.Finalizers) > 0 && (podstate.Ended(pod) || pod.Spec.NodeName == "") {
		return text + "It waits for the finalizers " + strings.Join(pod.Finalizers, ", ") + "."
	}
	return text + "It ends only once its containers have stopped and Kerf's plugin on its node has released its devices: kerf doctor checks the plugin."
}

func (cl *Cluster) checkDeviceHealth(d *Demand, container corev1.ContainerStatus) {
	for _, status := range container.AllocatedResourcesStatus {
		for _, device := range status.Resources {
			switch device.Health {
			case corev1.ResourceHealthStatusUnhealthy:
				text := fmt.Sprintf("The kubelet calls %s unhealthy", cl.deviceName(d, device.ResourceID))
				if device.Message != nil {
					text += ": " + *device.Message
				}
				d.fail(sentenceOf(text))
			case corev1.ResourceHealthStatusUnknown:
				d.addUnchecked(fmt.Sprintf("the health of %s, which the kubelet does not know", cl.deviceName(d, device.ResourceID)))
			}
		}
	}
}

// containerTrouble is empty for a container that runs, has succeeded or is on its way.
func containerTrouble(c corev1.ContainerStatus) string {
	ended := func(t *corev1.ContainerStateTerminated) string {
		return sentenceOf(fmt.Sprintf("ended with code %d", t.ExitCode), t.Reason, t.Message)
	}
	switch waiting, last := c.State.Waiting, c.LastTerminationState.Terminated; {
	case c.State.Terminated != nil && c.State.Terminated.ExitCode != 0:
		return fmt.Sprintf("Container %s %s", c.Name, ended(c.State.Terminated))
	case waiting == nil || slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
		return ""
	case waiting.Reason == "CrashLoopBackOff" && last != nil:
		return fmt.Sprintf("Container %s is in CrashLoopBackOff. It last %s", c.Name, ended(last))
	default:
		return sentenceOf(fmt.Sprintf("Container %s does not start", c.Name), waiting.Reason, waiting.Message)
	}
}

// sentenceOf makes a sentence of the parts that are not empty.
func sentenceOf(parts ...string) string {
	return strings.TrimRight(strings.Join(slices.DeleteFunc(parts, func(p string) bool { return p == "" }), ": "), ". \n") + "."
}
