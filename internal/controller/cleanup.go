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
)

// cleanUp removes what Kerf's programs wrote, of which Helm knows nothing.
// Policies are the user's, and lose only their status.
func cleanUp(ctx context.Context, api client.Client, driver, namespace string) error {
	if err := checkUninstalled(ctx, api, namespace); err != nil {
		return err
	}
	errs := []error{
		api.DeleteAllOf(ctx, &resourceapi.ResourceSlice{}, client.MatchingFields{resourceapi.ResourceSliceSelectorDriver: driver}),
		api.DeleteAllOf(ctx, &v1alpha1.GPUNode{}),
		api.DeleteAllOf(ctx, &v1alpha1.GPUConsolidation{}),
		unlabelNodes(ctx, api),
		clearPolicyStatus(ctx, api),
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

func unlabelNodes(ctx context.Context, api client.Client) error {
	var nodes corev1.NodeList
	err := api.List(ctx, &nodes, client.HasLabels{v1alpha1.InUseLabel})
	for _, node := range nodes.Items {
		patch := client.MergeFrom(node.DeepCopy())
		delete(node.Labels, v1alpha1.InUseLabel)
		err = errors.Join(err, client.IgnoreNotFound(api.Patch(ctx, &node, patch)))
	}
	return err
}

func clearPolicyStatus(ctx context.Context, api client.Client) error {
	var policies v1alpha1.GPUPolicyList
	err := api.List(ctx, &policies)
	for _, p := range policies.Items {
		err = errors.Join(err, client.IgnoreNotFound(api.Status().Patch(ctx, &p, client.RawPatch(types.MergePatchType, []byte(`{"status": null}`)))))
	}
	return err
}
