// Package eviction knows which pods come back after an eviction, and evicts them.
// kerf-controller uses it for stuck pods, for failed GPUs and for consolidation.
package eviction

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Cause is why a pod is evicted.
type Cause struct {
	// Reason is that of the pod's Event, and Node is the one that the pod leaves.
	Reason, Node, Message string
}

// Evict removes that very pod, and no later one of its name, and logs why.
// Unlike deletion, it keeps to disruption budgets.
func Evict(ctx context.Context, c client.Client, pod *corev1.Pod, cause Cause) error {
	return EvictWithin(ctx, c, pod, nil, cause)
}

// EvictWithin is Evict with a grace period in place of the pod's own, unless that is nil.
func EvictWithin(ctx context.Context, c client.Client, pod *corev1.Pod, graceSeconds *int64, cause Cause) error {
	if err := create(ctx, c, pod, graceSeconds); err != nil {
		return err
	}
	klog.FromContext(ctx).Info("Evicted a pod", "pod", klog.KObj(pod), "node", cause.Node, "reason", cause.Reason, "message", cause.Message)
	return nil
}

// DryRun fails if the API server would refuse to evict the pod.
func DryRun(ctx context.Context, c client.Client, pod *corev1.Pod) error {
	return create(ctx, c, pod, nil, client.DryRunAll)
}

func create(ctx context.Context, c client.Client, pod *corev1.Pod, graceSeconds *int64, options ...client.SubResourceCreateOption) error {
	request := &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: graceSeconds, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}}
	if err := c.SubResource("eviction").Create(ctx, pod.DeepCopy(), request, options...); err != nil {
		return fmt.Errorf("evict pod %s/%s: %w", pod.Namespace, pod.Name, err)
	}
	return nil
}

// Recreated says whether a pod's controller is known to replace an evicted pod.
// If that is a Job, it asks jobSurvives.
func Recreated(pod *corev1.Pod, jobSurvives func(client.ObjectKey) (bool, error)) (bool, error) {
	owner := metav1.GetControllerOf(pod)
	switch {
	case owner == nil:
		return false, nil
	case owner.APIVersion == "apps/v1" || owner.APIVersion == "v1" && owner.Kind == "ReplicationController":
		return true, nil
	case owner.APIVersion != "batch/v1":
		return false, nil
	}
	return jobSurvives(client.ObjectKey{Namespace: pod.Namespace, Name: owner.Name})
}

// Survives says whether a Job would replace an evicted pod whose containers do not run.
// An eviction counts as a failure, so the Job needs a retry left for each of its active pods.
func Survives(job *batchv1.Job) bool {
	return !workQueueDone(job) && hasRetries(job)
}

// workQueueDone says that a Job without spec.completions has had a success, after which it makes no more pods.
func workQueueDone(job *batchv1.Job) bool {
	return job.Spec.Completions == nil && job.Status.Succeeded > 0
}

func hasRetries(job *batchv1.Job) bool {
	if perIndex := job.Spec.BackoffLimitPerIndex; perIndex != nil {
		return job.Status.Failed < *perIndex
	}
	return job.Status.Failed+max(job.Status.Active, 1) <= ptr.Deref(job.Spec.BackoffLimit, 0)
}

// SurvivesRunning is Survives for a pod whose containers run, and so end with
// an exit code that the Job's failure policy may punish. Starting again
// might also take the Job past its deadline.
func SurvivesRunning(job *batchv1.Job) bool {
	if workQueueDone(job) || job.Spec.ActiveDeadlineSeconds != nil {
		return false
	}
	if policy := job.Spec.PodFailurePolicy; policy != nil {
		for _, rule := range policy.Rules {
			if rule.Action == batchv1.PodFailurePolicyActionFailJob || rule.Action == batchv1.PodFailurePolicyActionFailIndex {
				return false
			}
			for _, condition := range rule.OnPodConditions {
				// The first rule that matches decides.
				if condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue {
					return rule.Action == batchv1.PodFailurePolicyActionIgnore || Survives(job)
				}
			}
		}
	}
	return Survives(job)
}
