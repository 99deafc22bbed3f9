package scaler

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// pod is what the scaler needs of a replica.
type pod struct {
	name, node, ip string
	uid            types.UID
	hostNetwork    bool
	// starting is set until the pod has been ready since its containers last
	// started. Loading a model is no load, and must not ask for more replicas.
	starting bool
	// readySince is zero unless the pod is ready.
	readySince time.Time
	// waitingSince is when a starting pod was created, or was last ready.
	waitingSince time.Time
}

func newPod(p *corev1.Pod) pod {
	ready := podstate.Condition(p, corev1.PodReady)
	replica := pod{name: p.Name, node: p.Spec.NodeName, ip: p.Status.PodIP, uid: p.UID, hostNetwork: p.Spec.HostNetwork}
	if ready.Status == corev1.ConditionTrue {
		replica.readySince = ready.LastTransitionTime.Time
		return replica
	}
	replica.waitingSince = cmp.Or(ready.LastTransitionTime, p.CreationTimestamp).Time
	// A server that fails its probe under load turned unready well after it started.
	replica.starting = p.Status.Phase != corev1.PodRunning
	for _, container := range p.Status.ContainerStatuses {
		if running := container.State.Running; running == nil || ready.LastTransitionTime.Sub(running.StartedAt.Time) < statusLag {
			replica.starting = true
		}
	}
	return replica
}

// statusLag allows for a kubelet that first reports a pod, or a crash, only
// after the container has started.
const statusLag = 10 * time.Second
