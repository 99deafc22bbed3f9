package measure

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kerf-gpu/kerf/internal/cli/replica"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// lifetimeSeconds frees the GPU even if kerf is killed.
const lifetimeSeconds = 6 * 60 * 60

// replicaPod is a bare pod, so that a crash stays visible and nothing restarts it.
func (r *run) replicaPod(name string, shape replica.Shape) (*corev1.Pod, *resourceapi.ResourceClaimTemplate, error) {
	resized, claim, err := replica.Resize(r.Deployment, name, shape)
	if err != nil {
		return nil, nil, err
	}
	template := resized.Spec.Template
	claim.ObjectMeta = r.scratch.meta(claim.Name)
	// Without the Deployment's labels, no Service sends it traffic and no ReplicaSet adopts it.
	pod := &corev1.Pod{ObjectMeta: r.scratch.meta(name), Spec: template.Spec}
	for _, key := range []string{sizing.IsolationKey, "azure.workload.identity/use"} {
		if value, ok := template.Labels[key]; ok {
			pod.Labels[key] = value
		}
	}
	pod.Annotations = template.Annotations
	// Consul would register it under the service's name.
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, "consul.hashicorp.com/") })
	r.setApart(&pod.Spec)
	server := &pod.Spec.Containers[max(0, slices.IndexFunc(pod.Spec.Containers, func(c corev1.Container) bool { return len(c.Resources.Claims) > 0 }))]
	if server.ReadinessProbe == nil {
		server.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(r.Port)}}, PeriodSeconds: 1}
	}
	return pod, claim, nil
}

// setApart takes from a pod what ties it to the service's other replicas, and to its traffic.
func (r *run) setApart(pod *corev1.PodSpec) {
	pod.RestartPolicy, pod.ActiveDeadlineSeconds, pod.TerminationGracePeriodSeconds = corev1.RestartPolicyNever, new(int64(lifetimeSeconds)), new(int64(2))
	pod.HostNetwork, pod.Hostname, pod.Subdomain, pod.ReadinessGates = false, "", "", nil
	// With the service's priority, a test could preempt real work.
	pod.PriorityClassName, pod.Priority, pod.PreemptionPolicy = "", nil, nil
	pod.SchedulingGroup, pod.TopologySpreadConstraints = nil, nil
	if pod.Affinity != nil {
		if pod.Affinity.PodAntiAffinity = nil; !r.SameNamespace {
			pod.Affinity.PodAffinity = nil
		}
	}
	if !r.SameNamespace {
		pod.ServiceAccountName, pod.DeprecatedServiceAccount = "", ""
		pod.ImagePullSecrets = append(pod.ImagePullSecrets, r.pullSecrets...)
	}
	for _, list := range [][]corev1.Container{pod.Containers, pod.InitContainers} {
		for i := range list {
			// The test overloads the server on purpose, for which a liveness probe would kill it.
			c := &list[i]
			c.LivenessProbe, c.TerminationMessagePolicy = nil, corev1.TerminationMessageFallbackToLogsOnError
			for p := range c.Ports {
				c.Ports[p].HostPort, c.Ports[p].HostIP = 0, ""
			}
		}
	}
}

// portOf returns 0 if a pod leaves it in doubt.
func portOf(pod *corev1.PodSpec) int {
	var declared, http, probed []int
	for _, c := range pod.Containers {
		for _, port := range c.Ports {
			if declared = append(declared, int(port.ContainerPort)); port.Name == "http" {
				http = append(http, int(port.ContainerPort))
			}
		}
		if c.ReadinessProbe != nil && c.ReadinessProbe.HTTPGet != nil && len(c.Ports) == 0 {
			probed = append(probed, int(c.ReadinessProbe.HTTPGet.Port.IntVal))
		}
	}
	only := func(ports []int) int {
		if len(ports) != 1 {
			return 0
		}
		return ports[0]
	}
	return cmp.Or(only(http), only(slices.Concat(declared, probed)))
}

func (r *run) startReplica(ctx context.Context, name string, shape replica.Shape) (*corev1.Pod, error) {
	pod, claim, err := r.replicaPod(name, shape)
	if err != nil {
		return nil, err
	}
	r.claimTemplates = append(r.claimTemplates, claim.Name)
	if err := create(ctx, r.client.ResourceV1().ResourceClaimTemplates(pod.Namespace).Create, claim); apierrors.IsInvalid(err) {
		return nil, shapeErrorf("its claim was refused: %w", err)
	} else if err != nil {
		return nil, err
	}
	if err := r.createPod(ctx, pod); err != nil {
		return nil, err
	}
	return r.awaitStart(ctx, name, "the replica", func(pod *corev1.Pod) bool {
		return pod.Status.PodIP != "" && conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue
	})
}
