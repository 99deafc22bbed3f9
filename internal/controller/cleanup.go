package controller

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// cleanUp removes what Kerf's programs wrote, of which Helm knows nothing.
// Policies and quotas are the user's, and lose only their status.
func cleanUp(ctx context.Context, api client.Client, driver, namespace string) error {
	if err := checkUninstalled(ctx, api, namespace); err != nil {
		return err
	}
	errs := []error{
		api.DeleteAllOf(ctx, &resourceapi.ResourceSlice{}, client.MatchingFields{resourceapi.ResourceSliceSelectorDriver: driver}),
		api.DeleteAllOf(ctx, &v1alpha1.GPUNode{}),
		api.DeleteAllOf(ctx, &v1alpha1.GPUConsolidation{}),
		unlabel(ctx, api, &corev1.NodeList{}, v1alpha1.InUseLabel),
		unlabel(ctx, api, &corev1.NamespaceList{}, v1alpha1.QuotaLabel),
		clearStatus(ctx, api, &v1alpha1.GPUPolicyList{}),
		clearStatus(ctx, api, &v1alpha1.GPUQuotaList{}),
		paging.Each(ctx, api, &resourceapi.ResourceClaimTemplateList{}, func(template client.Object) error {
			return client.IgnoreNotFound(api.Delete(ctx, template))
		}, client.HasLabels{sizing.TemplateLabel}),
	}
	for _, name := range []string{program, schedulerName} {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		errs = append(errs, client.IgnoreNotFound(api.Delete(ctx, lease)))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("clean up after the uninstall: %w; run kerf-controller clean-up with an administrator's --kubeconfig", err)
	}
	return nil
}

// checkUninstalled protects those who apply the output of helm template, hooks and all.
func checkUninstalled(ctx context.Context, api client.Client, namespace string) error {
	var plugin appsv1.DaemonSet
	if err := api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "kerf-plugin"}, &plugin); err != nil || plugin.DeletionTimestamp != nil {
		return client.IgnoreNotFound(err)
	}
	return fmt.Errorf("the DaemonSet %s/%s is still installed, so nothing was deleted; uninstall first, or give helm template --no-hooks", namespace, plugin.Name)
}

func unlabel(ctx context.Context, api client.Client, list client.ObjectList, label string) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata": {"labels": {%q: null}}}`, label))
	return paging.Each(ctx, api, list, func(object client.Object) error {
		return client.IgnoreNotFound(api.Patch(ctx, object, patch))
	}, client.HasLabels{label})
}

func clearStatus(ctx context.Context, api client.Client, list client.ObjectList) error {
	return paging.Each(ctx, api, list, func(object client.Object) error {
		return client.IgnoreNotFound(api.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"status": null}`))))
	})
}
