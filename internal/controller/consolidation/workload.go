package consolidation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// workload is the controller of a moved pod, as it is now. One that has gone wants no pod.
type workload struct {
	template corev1.PodTemplateSpec
	wants    int
	// volumes names those that a StatefulSet adds to its template, and revision is its newest.
	volumes  []string
	revision string
}

func podKey(move *v1alpha1.RecentMove) client.ObjectKey {
	namespace, name, _ := cache.SplitMetaNamespaceKey(move.Pod)
	return client.ObjectKey{Namespace: namespace, Name: name}
}

func (m *Mover) workloadOf(ctx context.Context, move *v1alpha1.RecentMove) (w workload, err error) {
	kind, name, _ := strings.Cut(move.Owner, "/")
	get := func(object client.Object) bool {
		err = m.api.Get(ctx, client.ObjectKey{Namespace: podKey(move).Namespace, Name: name}, object)
		return err == nil && object.GetUID() == move.OwnerUID && object.GetDeletionTimestamp() == nil
	}
	switch kind {
	case "ReplicaSet":
		if set := new(appsv1.ReplicaSet); get(set) {
			w = workload{template: set.Spec.Template, wants: int(ptr.Deref(set.Spec.Replicas, 1))}
		}
	case "ReplicationController":
		if set := new(corev1.ReplicationController); get(set) && set.Spec.Template != nil {
			w = workload{template: *set.Spec.Template, wants: int(ptr.Deref(set.Spec.Replicas, 1))}
		}
	case "StatefulSet":
		if set := new(appsv1.StatefulSet); get(set) {
			w = workload{template: set.Spec.Template, wants: int(ptr.Deref(set.Spec.Replicas, 1)), revision: set.Status.UpdateRevision}
			for _, volume := range set.Spec.VolumeClaimTemplates {
				w.volumes = append(w.volumes, volume.Name)
			}
		}
	case "Job":
		if job := new(batchv1.Job); get(job) && !ptr.Deref(job.Spec.Suspend, false) && !slices.ContainsFunc(job.Status.Conditions, isSuccess) {
			w = workload{template: job.Spec.Template, wants: 1}
		}
	}
	if err = client.IgnoreNotFound(err); err != nil {
		return workload{}, fmt.Errorf("read %s: %w", move.Owner, err)
	}
	return w, nil
}

func isSuccess(c batchv1.JobCondition) bool {
	return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobSuccessCriteriaMet)
}
