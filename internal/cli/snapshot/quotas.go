package snapshot

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// GPUQuotas lists them by name. A cluster without their CRD has none.
func GPUQuotas(ctx context.Context, client kubernetes.Interface) ([]v1alpha1.GPUQuota, error) {
	var list v1alpha1.GPUQuotaList
	if err := GetKerf(ctx, client, &list, "gpuquotas"); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list GPUQuotas: %w", err)
	}
	return list.Items, nil
}
