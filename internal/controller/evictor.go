package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/eviction"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// evictRetry is the pause before looking again at a claim that is still listed.
const evictRetry = 30 * time.Second

const reasonUnservable = "ClaimUnservable"

// evictor frees pods that are stuck on a node which cannot serve their claims.
// Kubernetes never moves a pod once it is bound.
type evictor struct {
	client client.Client
	// live reads the few pods and claims concerned, which no cache holds whole.
	live     client.Reader
	recorder events.EventRecorder
}

func addEvictor(mgr manager.Manager) error {
	hasUnservable := predicate.NewPredicateFuncs(func(object client.Object) bool {
		return len(object.(*v1alpha1.GPUNode).Status.Unservable) > 0
	})
	return builder.ControllerManagedBy(mgr).Named("evictor").
		For(&v1alpha1.GPUNode{}, builder.WithPredicates(hasUnservable)).
		Complete(&evictor{client: mgr.GetClient(), live: mgr.GetAPIReader(), recorder: mgr.GetEventRecorder(program)})
}

func (e *evictor) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	var node v1alpha1.GPUNode
	if err := e.client.Get(ctx, request.NamespacedName, &node); err != nil || len(node.Status.Unservable) == 0 {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	var errs []error
	for _, unservable := range node.Status.Unservable {
		var claim resourceapi.ResourceClaim
		err := e.live.Get(ctx, client.ObjectKey{Namespace: unservable.Namespace, Name: unservable.Name}, &claim)
		if err != nil || claim.UID != unservable.UID {
			errs = append(errs, client.IgnoreNotFound(err))
			continue
		}
		for _, consumer := range claim.Status.ReservedFor {
			if podstate.IsPod(consumer) {
				errs = append(errs, client.IgnoreNotFound(e.free(ctx, node.Name, &claim, unservable.Message, consumer)))
			}
		}
	}
	if err := errors.Join(errs...); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: evictRetry}, nil
}

func (e *evictor) free(ctx context.Context, node string, claim *resourceapi.ResourceClaim, cause string, consumer resourceapi.ResourceClaimConsumerReference) error {
	pod := &corev1.Pod{}
	if err := e.live.Get(ctx, client.ObjectKey{Namespace: claim.Namespace, Name: consumer.Name}, pod); err != nil {
		return err
	}
	if pod.UID != consumer.UID || !stuckOn(node, pod) {
		return nil
	}
	recreated, err := eviction.Recreated(pod, func(key client.ObjectKey) (bool, error) {
		var job batchv1.Job
		err := e.live.Get(ctx, key, &job)
		return eviction.Survives(&job), err
	})
	if err != nil {
		return err
	}
	// New pods would reserve a named claim before the last old one has gone, and
	// it would keep its devices.
	if !recreated || !metav1.IsControlledBy(claim, pod) {
		e.recorder.Eventf(pod, nil, corev1.EventTypeWarning, reasonUnservable, "Evict",
			"Node %s cannot serve claim %s, and nothing would recreate this pod with new devices; delete all pods of the claim, then create them again", node, claim.Name)
		return nil
	}
	message := fmt.Sprintf("Evicted, because node %s cannot serve claim %s: %.700s", node, claim.Name, cause)
	if err := eviction.Evict(ctx, e.client, pod, eviction.Cause{Reason: reasonUnservable, Node: node, Message: message}); err != nil {
		return err
	}
	e.recorder.Eventf(pod, nil, corev1.EventTypeWarning, reasonUnservable, "Evict", "%s", message)
	return nil
}

// stuckOn spares a pod that runs: it has the claim from an earlier Prepare.
func stuckOn(node string, pod *corev1.Pod) bool {
	running := func(status corev1.ContainerStatus) bool { return status.State.Running != nil }
	return pod.Spec.NodeName == node && pod.DeletionTimestamp == nil && !podstate.Ended(pod) &&
		!slices.ContainsFunc(pod.Status.InitContainerStatuses, running) && !slices.ContainsFunc(pod.Status.ContainerStatuses, running)
}
