package faults

import (
	"context"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/eviction"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
)

const (
	// longestGrace is in seconds. A program that waits for a dead GPU uses up any
	// grace period, and a StatefulSet makes no new pod meanwhile.
	longestGrace int64 = 30
	// overdue is how long after its grace period a pod counts as stuck.
	overdue = 30 * time.Second
)

// The reasons of pods' Events.
const (
	reasonEvicted = "GPUFailed"
	reasonLeft    = "LeftOnFailedGPU"
	reasonRefused = "EvictionRefused"
	reasonStuck   = "StuckOnFailedGPU"
)

// visit is one turn of one node.
type visit struct {
	*evictor
	node string
	// evicted spares a pod with several claims a second eviction.
	evicted map[types.UID]bool
}

// free evicts the pods of a claim, and returns the pause before the next look at it.
func (v *visit) free(ctx context.Context, reference v1alpha1.ClaimReference, faults []fault) time.Duration {
	var claim resourceapi.ResourceClaim
	pause, err := recheck, v.live.Get(ctx, client.ObjectKey{Namespace: reference.Namespace, Name: reference.Name}, &claim)
	if i := slices.IndexFunc(faults, func(f fault) bool { return v.suffers(&claim, f) }); err == nil && claim.UID == reference.UID && i >= 0 {
		pause, err = v.freePods(ctx, &claim, faults[i])
	}
	if client.IgnoreNotFound(err) != nil {
		klog.FromContext(ctx).Error(err, "Cannot free a claim on a failed GPU", "claim", klog.KRef(reference.Namespace, reference.Name), "node", v.node)
		return pace
	}
	return pause
}

// suffers says that a claim still has the device, and does not tolerate its fault.
func (v *visit) suffers(claim *resourceapi.ResourceClaim, f fault) bool {
	taint := resourceapi.DeviceTaint{Key: f.TaintKey, Value: f.TaintValue, Effect: resourceapi.DeviceTaintEffectNoSchedule}
	return slices.ContainsFunc(fleet.HeldOf(v.driver, claim), func(result resourceapi.DeviceRequestAllocationResult) bool {
		request, _ := rules.RequestOf(claim, result)
		return result.Pool == v.node && result.Device == f.device &&
			!slices.ContainsFunc(request.Tolerations, func(t resourceapi.DeviceToleration) bool { return resourceclaim.ToleratesTaint(t, taint) })
	})
}

func (v *visit) freePods(ctx context.Context, claim *resourceapi.ResourceClaim, f fault) (time.Duration, error) {
	pods, err := v.podsOf(ctx, claim)
	if err != nil {
		return pace, err
	}
	cause := fmt.Sprintf("device %s of node %s has failed (%.300s)", f.device, v.node, f.Message)

	// A claim keeps its devices while it has any pod, so all go or none.
	obstacle, err := v.obstacle(ctx, claim, pods)
	if err != nil {
		return pace, err
	}
	if obstacle != "" {
		for _, pod := range pods {
			v.warn(pod, reasonLeft, "Not evicted, although %s: %s; delete the pod to leave that GPU", cause, obstacle)
		}
		return recheck, nil
	}
	if patch := leaving.Close(claim, causePrefix+f.UUID); patch != nil && leaving.Shared(claim) {
		if err := v.client.Patch(ctx, claim, client.RawPatch(types.MergePatchType, patch)); err != nil {
			return pace, fmt.Errorf("close the claim to new pods: %w", err)
		}
	}
	pause := recheck
	for _, pod := range pods {
		pause = min(pause, v.evict(ctx, pod, cause))
	}
	return pause, nil
}

// podsOf leaves out those that have ended: Kubernetes releases their claims.
func (v *visit) podsOf(ctx context.Context, claim *resourceapi.ResourceClaim) (pods []*corev1.Pod, err error) {
	for _, consumer := range claim.Status.ReservedFor {
		if !podstate.IsPod(consumer) {
			continue
		}
		pod := &corev1.Pod{}
		if err := v.live.Get(ctx, client.ObjectKey{Namespace: claim.Namespace, Name: consumer.Name}, pod); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if pod.UID == consumer.UID && !podstate.Ended(pod) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// obstacle says why one of a claim's pods would not come back, or is empty.
func (v *visit) obstacle(ctx context.Context, claim *resourceapi.ResourceClaim, pods []*corev1.Pod) (string, error) {
	for _, pod := range pods {
		owner := metav1.GetControllerOf(pod)
		if owner != nil && pod.DeletionTimestamp != nil {
			continue
		}
		recreated, err := eviction.Recreated(pod, func(key client.ObjectKey) (bool, error) { return v.jobSurvives(ctx, key, pod) })
		if err != nil {
			return "", err
		}
		subject := "this pod"
		if len(pods) > 1 {
			subject = fmt.Sprintf("pod %s of the shared claim %s", pod.Name, claim.Name)
		}
		switch {
		case recreated:
		case owner == nil:
			return "no controller would recreate " + subject, nil
		case owner.APIVersion == batchv1.SchemeGroupVersion.String():
			return fmt.Sprintf("Job %s might fail or end, and not replace %s", owner.Name, subject), nil
		default:
			return fmt.Sprintf("a %s is not known to recreate %s", owner.Kind, subject), nil
		}
	}
	return "", nil
}

func (v *visit) jobSurvives(ctx context.Context, key client.ObjectKey, pod *corev1.Pod) (bool, error) {
	var job batchv1.Job
	if err := v.live.Get(ctx, key, &job); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	if pod.Status.Phase == corev1.PodPending {
		return eviction.Survives(&job), nil
	}
	// It would miss its deadline on a dead GPU too.
	job.Spec.ActiveDeadlineSeconds = nil
	return eviction.SurvivesRunning(&job), nil
}

// evict returns the pause before the next look at the pod. It never forces a deletion:
// a pod that cannot be stopped may still write to its volumes, or answer under its name.
func (v *visit) evict(ctx context.Context, pod *corev1.Pod, cause string) time.Duration {
	grace := ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	switch {
	case v.evicted[pod.UID]:
		return pace
	case pod.DeletionTimestamp == nil:
	case time.Since(pod.DeletionTimestamp.Time) < overdue:
		// The kubelet does not shorten a grace period that has begun (SyncTerminatingPod).
		return max(pace, time.Until(pod.DeletionTimestamp.Add(overdue)))
	default:
		v.warn(pod, reasonStuck, "The pod does not end, and %s; reboot the node, or delete the pod with --force if two of it can do no harm", cause)
		return recheck
	}
	message := "Evicted, because " + cause
	err := eviction.EvictWithin(ctx, v.client, pod, new(min(grace, longestGrace)), eviction.Cause{Reason: reasonEvicted, Node: v.node, Message: message})
	switch {
	case err == nil:
		v.evicted[pod.UID] = true
		evictions.Inc()
		v.warn(pod, reasonEvicted, "%s", message)
	case !apierrors.IsNotFound(err) && !apierrors.IsConflict(err):
		v.warn(pod, reasonRefused, "Not evicted yet, although %s: %.300s", cause, err.Error())
	}
	return pace
}

func (v *visit) warn(pod *corev1.Pod, reason, format string, args ...any) {
	v.recorder.Eventf(pod, nil, corev1.EventTypeWarning, reason, "Evict", "%.1000s", fmt.Sprintf(format, args...))
}
