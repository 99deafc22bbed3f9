package explain

import (
	"context"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// namespaceLabels reads a namespace once. If it cannot be read, only the label with its name is known.
// The labels that files give it are added, as applying them would.
func (cl *Cluster) namespaceLabels(ctx context.Context, name string) (_ labels.Set, known bool) {
	stored, asked := cl.namespaces[name]
	if !asked && cl.client != nil {
		if namespace, err := cl.client.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{}); err == nil {
			stored = namespace
		} else if apierrors.IsNotFound(err) {
			stored = &corev1.Namespace{}
		}
		cl.namespaces[name] = stored
	}
	set := labels.Set{corev1.LabelMetadataName: name}
	if stored != nil {
		maps.Copy(set, stored.Labels)
	}
	for _, written := range cl.writtenNamespaces {
		if written.Name == name {
			maps.Copy(set, written.Labels)
			known = cl.client == nil
		}
	}
	return set, known || stored != nil
}
