package explain

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

// Workload is a controller's object in the cluster, with its pods.
type Workload struct {
	kind, namespace, name string
	template              corev1.PodTemplateSpec
	// wanted is how many pods it should have now.
	wanted int
	// finished is a Job that will make no more pods.
	finished bool
	// ordered is a StatefulSet that makes one pod at a time.
	ordered bool
	// owners are itself, and the ReplicaSets or Jobs through which it makes pods.
	owners []types.UID
	pods   []*corev1.Pod
	// problems and notes are from its conditions.
	problems, notes []string
}

// ReadWorkload reads a Deployment, StatefulSet, ReplicaSet, DaemonSet, Job or
// CronJob. Do that before reading the cluster, so that it has the pods' claims.
func ReadWorkload(ctx context.Context, client kubernetes.Interface, kind, namespace, name string) (*Workload, error) {
	w := &Workload{kind: kind, namespace: namespace, name: name}
	selector, err := w.read(ctx, client)
	if err != nil {
		return nil, err
	}
	return w, snapshot.Each(ctx, client.CoreV1().Pods(namespace).List, matching(selector), func(pod *corev1.Pod) {
		if w.owns(pod) {
			w.pods = append(w.pods, pod)
		}
	})
}

func matching(selector *metav1.LabelSelector) metav1.ListOptions {
	if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil && selector != nil {
		return metav1.ListOptions{LabelSelector: parsed.String()}
	}
	return metav1.ListOptions{}
}

func (w *Workload) owns(object metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(object)
	return owner != nil && slices.Contains(w.owners, owner.UID)
}

func (w *Workload) get(ctx context.Context, client kubernetes.Interface) (metav1.Object, error) {
	switch apps, batch, options := client.AppsV1(), client.BatchV1(), (metav1.GetOptions{}); w.kind {
	case "Deployment":
		return apps.Deployments(w.namespace).Get(ctx, w.name, options)
	case "ReplicaSet":
		return apps.ReplicaSets(w.namespace).Get(ctx, w.name, options)
	case "StatefulSet":
		return apps.StatefulSets(w.namespace).Get(ctx, w.name, options)
	case "DaemonSet":
		return apps.DaemonSets(w.namespace).Get(ctx, w.name, options)
	case "Job":
		return batch.Jobs(w.namespace).Get(ctx, w.name, options)
	case "CronJob":
		return batch.CronJobs(w.namespace).Get(ctx, w.name, options)
	}
	return nil, fmt.Errorf("a %s is no workload", w.kind)
}

// read returns the selector of the workload's pods, if it has one.
func (w *Workload) read(ctx context.Context, client kubernetes.Interface) (selector *metav1.LabelSelector, _ error) {
	object, err := w.get(ctx, client)
	if err != nil {
		return nil, err
	}
	w.owners = []types.UID{object.GetUID()}
	switch o := object.(type) {
	case *appsv1.Deployment:
		w.readDeployment(o)
		return o.Spec.Selector, snapshot.Each(ctx, client.AppsV1().ReplicaSets(w.namespace).List, matching(o.Spec.Selector), func(set *appsv1.ReplicaSet) {
			if w.owns(set) {
				w.owners = append(w.owners, set.UID)
			}
		})
	case *appsv1.ReplicaSet:
		selector, w.template, w.wanted = o.Spec.Selector, o.Spec.Template, int(ptr.Deref(o.Spec.Replicas, 1))
		for _, c := range o.Status.Conditions {
			if c.Type == appsv1.ReplicaSetReplicaFailure && c.Status == corev1.ConditionTrue {
				w.problems = append(w.problems, sentenceOf(controllerSaid, c.Message))
			}
		}
	case *appsv1.StatefulSet:
		selector, w.template, w.wanted = o.Spec.Selector, o.Spec.Template, int(ptr.Deref(o.Spec.Replicas, 1))
		w.ordered = o.Spec.PodManagementPolicy == appsv1.OrderedReadyPodManagement
	case *appsv1.DaemonSet:
		selector, w.template, w.wanted = o.Spec.Selector, o.Spec.Template, int(o.Status.DesiredNumberScheduled)
	case *batchv1.Job:
		selector, w.template, w.finished = o.Spec.Selector, o.Spec.Template, !w.addJob(o)
	case *batchv1.CronJob:
		err = w.readCronJob(ctx, client, o)
	}
	return selector, err
}

const controllerSaid = "Its controller last said"

func (w *Workload) readDeployment(o *appsv1.Deployment) {
	w.template, w.wanted = o.Spec.Template, int(ptr.Deref(o.Spec.Replicas, 1))
	if o.Spec.Paused {
		w.notes = append(w.notes, "Its rollout is paused.")
	}
	for _, c := range o.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue || c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse {
			w.problems = append(w.problems, sentenceOf(controllerSaid, c.Message))
		}
	}
}

// readCronJob takes the Jobs that are active, or else the latest.
func (w *Workload) readCronJob(ctx context.Context, client kubernetes.Interface, o *batchv1.CronJob) error {
	w.template = o.Spec.JobTemplate.Spec.Template
	if ptr.Deref(o.Spec.Suspend, false) {
		w.notes = append(w.notes, "It is suspended, so it starts no Job.")
	}
	var jobs []*batchv1.Job
	err := snapshot.Each(ctx, client.BatchV1().Jobs(w.namespace).List, metav1.ListOptions{}, func(job *batchv1.Job) {
		if w.owns(job) {
			jobs = append(jobs, job)
		}
	})
	slices.SortFunc(jobs, func(a, b *batchv1.Job) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for i, job := range jobs {
		if i == 0 || slices.ContainsFunc(o.Status.Active, func(active corev1.ObjectReference) bool { return active.UID == job.UID }) {
			w.owners = append(w.owners, job.UID)
			w.addJob(job)
		}
	}
	return err
}

func (w *Workload) addJob(job *batchv1.Job) (unfinished bool) {
	for _, c := range job.Status.Conditions {
		switch {
		case c.Status != corev1.ConditionTrue:
		case c.Type == batchv1.JobComplete || c.Type == batchv1.JobSuccessCriteriaMet:
			w.notes = append(w.notes, fmt.Sprintf("The Job %s has completed.", job.Name))
			return false
		case c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget:
			w.problems = append(w.problems, sentenceOf(fmt.Sprintf("The Job %s has failed", job.Name), c.Message))
			return false
		}
	}
	wanted := ptr.Deref(job.Spec.Parallelism, 1)
	switch {
	case ptr.Deref(job.Spec.Suspend, false):
		w.problems = append(w.problems, fmt.Sprintf("The Job %s is suspended, so it makes no pod. If a queue such as Kueue holds it, that says why.", job.Name))
		wanted = 0
	case job.Spec.Completions != nil:
		wanted = min(wanted, *job.Spec.Completions-job.Status.Succeeded)
	case job.Status.Succeeded > 0:
		// Without completions, the first success ends the making of pods.
		wanted = job.Status.Active
	}
	w.wanted += int(wanted)
	return true
}
