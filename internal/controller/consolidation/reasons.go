package consolidation

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/controller/eviction"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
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
	localVolume        reason = "LocalVolume"
	sharedVolume       reason = "SharedVolume"
	unchecked          reason = "Unchecked"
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
		because(keepsLocalData(pod) || s.volumes.tieToNode(pod), localVolume),
		because(slices.ContainsFunc(claims, func(c *claim) bool { return c.owner != pod.UID }), sharedClaim),
		because(slices.ContainsFunc(claims, (*claim).toleratesFence), toleratesFence),
	)
}

// groupKeys are the labels and annotations by which LeaderWorkerSet, JobSet,
// Kubeflow's operators, Kueue, the coscheduling plugin and Volcano join pods.
var groupKeys = []string{
	"leaderworkerset.sigs.k8s.io/name", "jobset.sigs.k8s.io/jobset-name", "training.kubeflow.org/job-name",
	gangs.KueueGroup, gangs.CoschedulingLabel, gangs.VolcanoAnnotation,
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

// outlastsFence says that the replacement might come only after the fence has gone, and land back. Only ReplicaSets
// are sure to replace a pod that still ends, and even theirs may need its port, its volume or its absence.
func (s *cluster) outlastsFence(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	waits := owner != nil && owner.Kind != "ReplicaSet" && owner.Kind != "ReplicationController" ||
		podstate.RequiresPods(pod.Spec.Affinity) || podstate.HasHostPort(pod) || slices.ContainsFunc(s.volumes.of(pod), (*volume).isExclusive)
	return waits && float64(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0)) >= s.FenceTimeout.Seconds()
}

func (c *claim) toleratesFence() bool {
	return slices.ContainsFunc(c.devices.Requests, func(request resourceapi.DeviceRequest) bool {
		return request.Exactly != nil && slices.ContainsFunc(request.Exactly.Tolerations, func(toleration resourceapi.DeviceToleration) bool {
			return resourceclaim.ToleratesTaint(toleration, fenceTaint)
		})
	})
}

// constraint is why no place can be planned for a pod's replacement.
func constraint(pod *corev1.Pod) reason {
	return cmp.Or(because(hasOtherScheduler(pod), otherScheduler), because(pod.Spec.SchedulingGroup != nil, podGroup))
}

func hasOtherScheduler(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName != corev1.DefaultSchedulerName && pod.Spec.SchedulerName != fleet.SchedulerName
}

// needsFilters says that the pod has a rule that only the scheduler can judge.
func (s *cluster) needsFilters(pod *corev1.Pod) bool {
	return podstate.RequiresPods(pod.Spec.Affinity) || podstate.MustSpread(pod) || podstate.HasHostPort(pod) || s.volumes.needFilters(pod)
}

// keepsNode says whether a pod without GPUs would stop an autoscaler from removing its node.
func keepsNode(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && (podIsProtected(pod) || metav1.GetControllerOf(pod) == nil && normalized(pod.Annotations[safeToEvict]) != "true")
}
