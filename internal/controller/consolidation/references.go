package consolidation

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// checkReferences finds what a running pod can do without, but a new one cannot.
func (m *Mover) checkReferences(ctx context.Context, pod *corev1.Pod) error {
	// A dry run succeeds only for a name that is free, and needs no right to read.
	missing := func(object client.Object) bool { return m.api.Create(ctx, object, client.DryRunAll) == nil }
	configMaps, secrets := podstate.ReferencesOf(&pod.Spec)
	for _, name := range configMaps.Required() {
		if missing(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: name}}) {
			return fmt.Errorf("its ConfigMap %s has gone", name)
		}
	}
	for _, name := range secrets.Required() {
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
