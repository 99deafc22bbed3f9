package consolidation

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// names are the objects of one kind without which a kubelet would not start a pod.
type names sets.Set[string]

func (n names) add(name string, optional *bool) {
	if !ptr.Deref(optional, false) {
		n[name] = sets.Empty{}
	}
}

func referencesOf(pod *corev1.Pod) (configMaps, secrets names) {
	configMaps, secrets = names{}, names{}
	for _, volume := range pod.Spec.Volumes {
		if v := volume.ConfigMap; v != nil {
			configMaps.add(v.Name, v.Optional)
		}
		if v := volume.Secret; v != nil {
			secrets.add(v.SecretName, v.Optional)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if v := source.ConfigMap; v != nil {
				configMaps.add(v.Name, v.Optional)
			}
			if v := source.Secret; v != nil {
				secrets.add(v.Name, v.Optional)
			}
		}
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for _, source := range container.EnvFrom {
			if v := source.ConfigMapRef; v != nil {
				configMaps.add(v.Name, v.Optional)
			}
			if v := source.SecretRef; v != nil {
				secrets.add(v.Name, v.Optional)
			}
		}
		for _, variable := range container.Env {
			source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if v := source.ConfigMapKeyRef; v != nil {
				configMaps.add(v.Name, v.Optional)
			}
			if v := source.SecretKeyRef; v != nil {
				secrets.add(v.Name, v.Optional)
			}
		}
	}
	return configMaps, secrets
}

// checkReferences finds what a running pod can do without, but a new one cannot.
func (m *Mover) checkReferences(ctx context.Context, pod *corev1.Pod) error {
	// A dry run succeeds only for a name that is free, and needs no right to read.
	missing := func(object client.Object) bool { return m.api.Create(ctx, object, client.DryRunAll) == nil }
	configMaps, secrets := referencesOf(pod)
	for _, name := range sets.List(sets.Set[string](configMaps)) {
		if missing(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}}) {
			return fmt.Errorf("its ConfigMap %s has gone", name)
		}
	}
	for _, name := range sets.List(sets.Set[string](secrets)) {
		if missing(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}}) {
			return fmt.Errorf("its Secret %s has gone", name)
		}
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil {
			continue
		}
		var c corev1.PersistentVolumeClaim
		if err := m.api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName}, &c); err != nil {
			return err
		}
		if c.DeletionTimestamp != nil {
			return fmt.Errorf("its PersistentVolumeClaim %s is being deleted", c.Name)
		}
	}
	return nil
}
