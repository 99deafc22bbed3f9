package sizes

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// checkResourceQuotas refuses a size where it would escape a ResourceQuota on GPUs, which counts
// neither the limits that leave the pod nor the classes that they become. A GPUQuota takes its place.
func (t *Translator) checkResourceQuotas(ctx context.Context, name string) error {
	var quotas corev1.ResourceQuotaList
	if err := t.Server.List(ctx, &quotas, client.InNamespace(name)); err != nil {
		return fmt.Errorf("read the namespace's ResourceQuotas: %w; try again", err)
	}
	for _, q := range quotas.Items {
		resources := slices.Sorted(maps.Keys(q.Spec.Hard))
		i := slices.IndexFunc(resources, func(resource corev1.ResourceName) bool {
			return strings.Contains(string(resource), "nvidia.com") || strings.Contains(string(resource), "kerf.dev/gpu-")
		})
		if i < 0 {
			continue
		}
		if namespace, err := t.namespace(ctx, name); err != nil || namespace.Labels[v1alpha1.QuotaLabel] == "true" {
			return err
		}
		return fmt.Errorf("the ResourceQuota %s limits %s, and cannot count a GPU by size; have an administrator put the namespace under a GPUQuota", q.Name, resources[i])
	}
	return nil
}
