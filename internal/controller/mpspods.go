package controller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

const (
	// mpsPodsAtOnce is how many nodes may lack a ready pod, so that a broken template does not spread.
	mpsPodsAtOnce = 3
	// mpsRecheck is the pause before another look at pods that must stay.
	mpsRecheck = 30 * time.Second
)

// mpsRenewer deletes the outdated pods of kerf-mps that have no clients. Their DaemonSet
// replaces none by itself, and Helm waits until all are up to date.
type mpsRenewer struct {
	driver string
	// client reads from the cache, and live from the API server.
	client client.Client
	live   client.Reader
}

// withMPSDaemonSet has the cache hold that DaemonSet, and no other.
func withMPSDaemonSet(cached cache.Options, options Options) cache.Options {
	cached.ByObject[&appsv1.DaemonSet{}] = cache.ByObject{
		Namespaces: map[string]cache.Config{options.Namespace: {}},
		Field:      fields.OneTermEqualSelector("metadata.name", options.Fullname.Of("mps")),
	}
	return cached
}

func addMPSRenewer(mgr manager.Manager, driver string) error {
	return builder.ControllerManagedBy(mgr).Named("mps-pods").For(&appsv1.DaemonSet{}).
		Complete(&mpsRenewer{driver: driver, client: mgr.GetClient(), live: mgr.GetAPIReader()})
}

func (r *mpsRenewer) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var set appsv1.DaemonSet
	if err := r.client.Get(ctx, request.NamespacedName, &set); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if set.Status.ObservedGeneration != set.Generation || set.Status.UpdatedNumberScheduled >= set.Status.CurrentNumberScheduled {
		return reconcile.Result{}, nil
	}
	// The queue's back-off for an error would outgrow Helm's patience.
	if err := r.renew(ctx, &set); err != nil {
		klog.FromContext(ctx).Error(err, "Cannot replace the outdated pods of kerf-mps")
	}
	return reconcile.Result{RequeueAfter: mpsRecheck}, nil
}

func (r *mpsRenewer) renew(ctx context.Context, set *appsv1.DaemonSet) error {
	var (
		pods      corev1.PodList
		revisions appsv1.ControllerRevisionList
	)
	own := []client.ListOption{client.InNamespace(set.Namespace), client.MatchingLabels(set.Spec.Selector.MatchLabels)}
	err := errors.Join(r.live.List(ctx, &pods, own...), r.live.List(ctx, &revisions, own...))
	hash := currentHash(set, revisions.Items)
	if err != nil || hash == "" {
		return err
	}
	present := slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, set) || pod.DeletionTimestamp != nil })
	spare := mpsPodsAtOnce - int(set.Status.DesiredNumberScheduled) + len(slices.DeleteFunc(slices.Clone(present), isUnready))
	for _, pod := range present {
		// A pod that is not ready already counts as lacking.
		if pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey] == hash || spare <= 0 && !isUnready(pod) {
			continue
		}
		deleted, failure := r.deleteIfIdle(ctx, &pod)
		if err = errors.Join(err, failure); deleted && !isUnready(pod) {
			spare--
		}
	}
	return err
}

// currentHash marks the pods that are up to date. Unlike the template's generation, it returns with a rollback.
func currentHash(set *appsv1.DaemonSet, revisions []appsv1.ControllerRevision) string {
	var newest appsv1.ControllerRevision
	for _, revision := range revisions {
		if metav1.IsControlledBy(&revision, set) && revision.Revision > newest.Revision {
			newest = revision
		}
	}
	return newest.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
}

func isUnready(pod corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func (r *mpsRenewer) deleteIfIdle(ctx context.Context, pod *corev1.Pod) (bool, error) {
	if node := pod.Spec.NodeName; node != "" {
		if used, err := r.mayUseMPS(ctx, node); used || err != nil {
			return false, err
		}
	}
	if err := r.client.Delete(ctx, pod, client.Preconditions{UID: &pod.UID}); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("delete pod %s: %w", pod.Name, err)
	}
	klog.FromContext(ctx).Info("Deleted an outdated pod of kerf-mps", "pod", klog.KObj(pod), "node", pod.Spec.NodeName)
	return true, nil
}

// mayUseMPS is false only if each claim that is allocated or prepared on a node is known to do without.
func (r *mpsRenewer) mayUseMPS(ctx context.Context, name string) (bool, error) {
	allocations, err := allocationsOn(ctx, r.client, name)
	if err != nil || slices.ContainsFunc(allocations, func(a v1alpha1.Allocation) bool { return slices.ContainsFunc(a.Devices, isMPSShare) }) {
		return true, err
	}
	var node v1alpha1.GPUNode
	if err := r.live.Get(ctx, client.ObjectKey{Name: name}, &node); client.IgnoreNotFound(err) != nil {
		return true, fmt.Errorf("read GPUNode %s: %w", name, err)
	}
	for reference, devices := range claimsOf(&node, allocations) {
		var claim resourceapi.ResourceClaim
		if err := r.live.Get(ctx, client.ObjectKey{Namespace: reference.Namespace, Name: reference.Name}, &claim); err != nil {
			return true, client.IgnoreNotFound(err)
		}
		if claim.UID != reference.UID || claim.Status.Allocation == nil || slices.ContainsFunc(devices, isMPSShare) ||
			slices.ContainsFunc(claim.Status.Allocation.Devices.Config, r.mentionsMPS) {
			return true, nil
		}
	}
	// A claim may have come during those requests.
	now, err := allocationsOn(ctx, r.client, name)
	return !slices.EqualFunc(allocations, now, func(a, b v1alpha1.Allocation) bool { return a.UID == b.UID }), err
}

// claimsOf has the devices of each claim that a node has prepared, or that is allocated there.
func claimsOf(node *v1alpha1.GPUNode, allocations []v1alpha1.Allocation) map[v1alpha1.ClaimReference][]string {
	claims := map[v1alpha1.ClaimReference][]string{}
	for _, allocation := range slices.Concat(allocations, node.Spec.Allocations) {
		claims[allocation.ClaimReference] = append(claims[allocation.ClaimReference], allocation.Devices...)
	}
	var holders []v1alpha1.Holder
	for _, gpu := range node.Status.GPUs {
		holders = append(holders, gpu.Holders...)
	}
	for _, failure := range node.Status.Failures {
		holders = append(holders, failure.Holders...)
	}
	for _, holder := range holders {
		claims[holder.ClaimReference] = append(claims[holder.ClaimReference], holder.Device)
	}
	return claims
}

func isMPSShare(device string) bool { return strings.HasSuffix(device, "-mps") }

// mentionsMPS decodes nothing, so that it errs towards keeping a pod.
func (r *mpsRenewer) mentionsMPS(config resourceapi.DeviceAllocationConfiguration) bool {
	return config.Opaque != nil && config.Opaque.Driver == r.driver && bytes.Contains(bytes.ToLower(config.Opaque.Parameters.Raw), []byte("mps"))
}
