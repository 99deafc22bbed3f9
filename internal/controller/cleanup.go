package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/chart"
	"github.com/kerf-gpu/kerf/internal/controller/nodepools"
	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// cleanUp removes what Kerf's programs wrote, of which Helm knows nothing.
// Policies and quotas are the user's, and lose only their status. Node pools keep what they have learnt.
func cleanUp(ctx context.Context, api client.Client, driver, namespace string, fullname chart.Fullname) error {
	if err := checkUninstalled(ctx, api, namespace, fullname); err != nil {
		return err
	}
	errs := []error{
		api.DeleteAllOf(ctx, &resourceapi.ResourceSlice{}, client.MatchingFields{resourceapi.ResourceSliceSelectorDriver: driver}),
		api.DeleteAllOf(ctx, &v1alpha1.GPUNode{}),
		api.DeleteAllOf(ctx, &v1alpha1.GPUConsolidation{}),
		unlabel(ctx, api, &corev1.NodeList{}, v1alpha1.InUseLabel),
		paging.Each(ctx, api, &corev1.NodeList{}, func(node *corev1.Node) error { return unlabelClique(ctx, api, node) }),
		unlabel(ctx, api, &corev1.NamespaceList{}, v1alpha1.QuotaLabel),
		nodepools.CleanUp(ctx, api, namespace),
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
func checkUninstalled(ctx context.Context, api client.Client, namespace string, fullname chart.Fullname) error {
	var plugin appsv1.DaemonSet
	if err := api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: fullname.Of("plugin")}, &plugin); err != nil || plugin.DeletionTimestamp != nil {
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

// unlabelClique leaves a label that Kerf has not set.
func unlabelClique(ctx context.Context, api client.Client, node *corev1.Node) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		patch := gangs.CliquePatch(node, "")
		if patch == nil {
			return nil
		}
		err := api.Patch(ctx, node, client.RawPatch(types.MergePatchType, patch))
		if apierrors.IsConflict(err) {
			key := client.ObjectKeyFromObject(node)
			node = &corev1.Node{}
			return cmp.Or(api.Get(ctx, key, node), err)
		}
		return err
	}))
}

func clearStatus(ctx context.Context, api client.Client, list client.ObjectList) error {
	return paging.Each(ctx, api, list, func(object client.Object) error {
		return client.IgnoreNotFound(api.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, []byte(`{"status": null}`))))
	})
}
