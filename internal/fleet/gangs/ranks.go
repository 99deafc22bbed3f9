package gangs

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
)

// rankKeys number a pod, the most significant first: its Job or replica, and then its place in that.
var rankKeys = [...]string{
	"jobset.sigs.k8s.io/job-global-index", "ray.io/worker-group-replica-index",
	"kueue.x-k8s.io/pod-group-pod-index", "leaderworkerset.sigs.k8s.io/worker-index", "ray.io/replica-host-index",
	"training.kubeflow.org/replica-index", "volcano.sh/task-index", batchv1.JobCompletionIndexAnnotation, appsv1.PodIndexLabel,
}

// ByRank returns the pods in the order of their ranks. Without any, worker-9 comes before worker-10.
func ByRank(pods []*corev1.Pod) []*corev1.Pod {
	type ranked struct {
		pod  *corev1.Pod
		rank [len(rankKeys)]int
	}
	all := make([]ranked, len(pods))
	for i, pod := range pods {
		all[i].pod = pod
		for j, key := range rankKeys {
			if text := cmp.Or(pod.Labels[key], pod.Annotations[key]); text != "" {
				all[i].rank[j], _ = strconv.Atoi(text) // What is no number counts as 0.
			}
		}
	}
	slices.SortFunc(all, func(a, b ranked) int {
		return cmp.Or(slices.Compare(a.rank[:], b.rank[:]), cmp.Compare(len(a.pod.Name), len(b.pod.Name)), cmp.Compare(a.pod.Name, b.pod.Name))
	})
	sorted := make([]*corev1.Pod, len(all))
	for i, r := range all {
		sorted[i] = r.pod
	}
	return sorted
}
