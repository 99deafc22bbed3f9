package schedulerrig

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Bound says whether a pod has a node.
func Bound(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// Verdict returns the scheduler's reason for not placing a pod, or "".
func Verdict(pod *corev1.Pod) string {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return condition.Message
		}
	}
	return ""
}

// Watch starts to follow the pods. Its result waits until count of them have
// changed to a state that is wanted, and returns the last.
func (r *Rig) Watch(t testing.TB) (await func(count int, wanted func(*corev1.Pod) bool) *corev1.Pod) {
	t.Helper()
	pods := r.Client.CoreV1().Pods(Namespace)
	now, err := pods.List(t.Context(), metav1.ListOptions{Limit: 1})
	must(t, err)
	from := metav1.ListOptions{ResourceVersion: now.ResourceVersion}
	events, err := pods.Watch(t.Context(), from)
	must(t, err)
	return func(count int, wanted func(*corev1.Pod) bool) (pod *corev1.Pod) {
		t.Helper()
		defer func() { events.Stop() }()
		for seen := sets.New[string](); seen.Len() < count; {
			select {
			case event, open := <-events.ResultChan():
				// The server drops a watch that a burst outruns. A RetryWatcher would pause for a second.
				if !open {
					resumed, err := pods.Watch(t.Context(), from)
					must(t, err)
					events = resumed
					continue
				}
				if pod, _ = event.Object.(*corev1.Pod); pod == nil {
					t.Fatalf("the watch ended with %v", event)
				}
				from.ResourceVersion = pod.ResourceVersion
				if wanted(pod) {
					seen.Insert(pod.Name)
				}
			case <-time.After(2 * time.Minute):
				t.Fatalf("only %d of %d pods got there; the last to change was %v", seen.Len(), count, pod)
			}
		}
		return pod
	}
}
