package consolidation

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/controller/eviction"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// reason is why a pod is not moved. The values appear in the status and in metrics.
type reason string

const (
	protectedPod       reason = "DoNotDisrupt"
	protectedNode      reason = "NodeDoNotDisrupt"
	hasDeadline        reason = "Deadline"
	spreads            reason = "Spread"
	critical           reason = "SystemCritical"
	notRecreated       reason = "NotRecreated"
	sharedClaim        reason = "SharedClaim"
	toleratesFence     reason = "ToleratesFence"
	otherScheduler     reason = "OtherScheduler"
	podGroup           reason = "PodGroup"
	podAffinity        reason = "PodAffinity"
	topologySpread     reason = "TopologySpread"
	localVolume        reason = "LocalVolume"
	hostPort           reason = "HostPort"
	otherResources     reason = "OtherResources"
	unjudgedClaim      reason = "UnjudgedClaim"
	badAnnotation      reason = "BadAnnotation"
	slowShutdown       reason = "SlowShutdown"
	notReady           reason = "NotReady"
	coolingDown        reason = "Cooldown"
	evictionRefused    reason = "EvictionRefused"
	oneRank            reason = "OneOfSeveralRanks"
	moveFailed         reason = "MoveFailed"
	replacementRefused reason = "ReplacementRefused"
)

func because(holds bool, r reason) reason {
	if holds {
		return r
	}
	return ""
}

// protection is why evicting a pod would do harm, or not free its devices.
func (s *cluster) protection(pod *corev1.Pod, claims []*claim) reason {
	recreated, _ := eviction.Recreated(pod, func(job client.ObjectKey) (bool, error) { return s.evictableJobs.Has(job), nil })
	_, deadline := pod.Annotations[fleet.DeadlineAnnotation]
	return cmp.Or(
		because(podIsProtected(pod), protectedPod),
		because(deadline, hasDeadline),
		because(normalized(pod.Annotations[fleet.PlacementAnnotation]) == "spread", spreads),
		because(pod.Spec.PriorityClassName == "system-node-critical" || pod.Spec.PriorityClassName == "system-cluster-critical" ||
			pod.Namespace == metav1.NamespaceSystem, critical),
		// A DaemonSet's pod would be recreated on the same node.
		because(!recreated || metav1.GetControllerOf(pod).Kind == "DaemonSet", notRecreated),
		because(s.isRank(pod), oneRank),
		because(keepsLocalData(pod), localVolume),
		because(slices.ContainsFunc(claims, func(c *claim) bool { return c.owner != pod.UID }), sharedClaim),
		because(slices.ContainsFunc(claims, (*claim).toleratesFence), toleratesFence),
	)
}

// groupKeys are the labels and annotations by which LeaderWorkerSet, JobSet,
// Kubeflow's operators, Kueue, the coscheduling plugin and Volcano join pods.
var groupKeys = []string{
	"leaderworkerset.sigs.k8s.io/name", "jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name",
	"kueue.x-k8s.io/pod-group-name", "scheduling.x-k8s.io/pod-group", "scheduling.k8s.io/group-name",
}

// isRank says that the pod is one of several that run a distributed job together. The others
// may fail or stall without it.
func (s *cluster) isRank(pod *corev1.Pod) bool {
	if s.parallelJobs.Has(ownerOf(pod)) {
		return true
	}
	return pod.Annotations["leaderworkerset.sigs.k8s.io/size"] != "1" &&
		slices.ContainsFunc(groupKeys, func(key string) bool { return pod.Labels[key] != "" || pod.Annotations[key] != "" })
}

// outlastsFence says that the replacement might come only after the fence has
// gone, and land back. Only ReplicaSets are sure to replace a pod that still ends.
func outlastsFence(pod *corev1.Pod, timeout time.Duration) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && owner.Kind != "ReplicaSet" && owner.Kind != "ReplicationController" &&
		float64(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)) >= timeout.Seconds()
}

func (c *claim) toleratesFence() bool {
	return slices.ContainsFunc(c.devices.Requests, func(request resourceapi.DeviceRequest) bool {
		return request.Exactly != nil && slices.ContainsFunc(request.Exactly.Tolerations, func(toleration resourceapi.DeviceToleration) bool {
			return resourceclaim.ToleratesTaint(toleration, fenceTaint)
		})
	})
}

// constraint names a scheduling rule of the pod that the plan cannot take into account.
func (s *cluster) constraint(pod *corev1.Pod, requests corev1.ResourceList) reason {
	spec := &pod.Spec
	unmodelled := false
	for name, amount := range requests {
		unmodelled = unmodelled || name != corev1.ResourceCPU && name != corev1.ResourceMemory && s.extended[name] == nil && !amount.IsZero()
	}
	return cmp.Or(
		because(spec.SchedulerName != corev1.DefaultSchedulerName && spec.SchedulerName != fleet.SchedulerName, otherScheduler),
		because(spec.SchedulingGroup != nil, podGroup),
		because(podstate.RequiresPods(spec.Affinity), podAffinity),
		because(slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool {
			return c.WhenUnsatisfiable == corev1.DoNotSchedule
		}), topologySpread),
		because(slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return !s.isPortable(pod.Namespace, v) }), localVolume),
		because(slices.ContainsFunc(spec.Containers, hasHostPort) || slices.ContainsFunc(spec.InitContainers, hasHostPort), hostPort),
		because(unmodelled, otherResources),
	)
}

func (s *cluster) isPortable(namespace string, v corev1.Volume) bool {
	if v.PersistentVolumeClaim != nil {
		return s.portableVolumes.Has(client.ObjectKey{Namespace: namespace, Name: v.PersistentVolumeClaim.ClaimName})
	}
	return v.EmptyDir != nil || v.HostPath != nil || v.ConfigMap != nil || v.Secret != nil || v.Projected != nil || v.DownwardAPI != nil || v.Image != nil || v.NFS != nil || v.CSI != nil
}

func hasHostPort(container corev1.Container) bool {
	return slices.ContainsFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.HostPort != 0 })
}

// keepsNode says whether a pod without GPUs would stop an autoscaler from removing its node.
func keepsNode(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && (podIsProtected(pod) || metav1.GetControllerOf(pod) == nil && normalized(pod.Annotations[safeToEvict]) != "true")
}
