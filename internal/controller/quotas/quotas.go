// Package quotas holds namespaces to their GPUQuotas, under any scheduler.
//
// A quota's status is its account. Every replica of kerf-controller admits allocations
// against it, and enters each there before it answers (admit.go). The leader counts the
// claims, and in one write replaces the entries that it has seen with its count (count.go).
// A lagging cache therefore only delays a pod, and never lets one too many in.
package quotas

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/keymutex"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

const (
	// countDelay lets a burst of changes share one count.
	countDelay = 200 * time.Millisecond
	// lockCount bounds how many quotas are written at once.
	lockCount = 64
)

// Accounts keeps the statuses of the quotas.
type Accounts struct {
	driver string
	// client reads from the cache, and server from the API server.
	client  client.Client
	server  client.Reader
	tariffs tariffs
	waker   waker
	// locks spare one replica's writes from conflicting with each other.
	locks keymutex.KeyMutex
}

// New takes a client whose cache holds pods that have no node.
func New(driver string, cached client.Client, server client.Reader) *Accounts {
	return &Accounts{driver: driver, client: cached, server: server, locks: keymutex.NewHashed(lockCount)}
}

// Webhook admits updates of claims' statuses.
func (a *Accounts) Webhook(mgr manager.Manager) *admission.Webhook {
	return admission.WithValidator[*resourceapi.ResourceClaim](mgr.GetScheme(), a)
}

// AddCounter has the leader count. The predicate passes the changes to a GPUNode's hardware.
func (a *Accounts) AddCounter(mgr manager.Manager, hardwareChanged predicate.Predicate) error {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	soon := func(q queue) {
		q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: "all"}}, countDelay)
	}
	count := handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { soon(q) },
		UpdateFunc: func(_ context.Context, _ event.UpdateEvent, q queue) { soon(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { soon(q) },
	}
	return builder.ControllerManagedBy(mgr).Named("quotas").
		Watches(&v1alpha1.GPUQuota{}, count).
		Watches(namespaceMetadata(), count).
		Watches(&resourceapi.ResourceClaim{}, count).
		Watches(&corev1.Pod{}, count).
		Watches(&v1alpha1.GPUNode{}, count, builder.WithPredicates(hardwareChanged)).
		Complete(a)
}

func namespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}

// change writes the status that edit makes of a quota's newest, if edit says that it differs.
func (a *Accounts) change(ctx context.Context, name string, edit func(*v1alpha1.GPUQuota) (differs bool, _ error)) error {
	a.locks.LockKey(name)
	defer a.locks.UnlockKey(name) //nolint:errcheck // It cannot fail.
	patience := wait.Backoff{Steps: 20, Duration: 5 * time.Millisecond, Jitter: 3}
	return client.IgnoreNotFound(retry.RetryOnConflict(patience, func() error {
		var q v1alpha1.GPUQuota
		if err := a.server.Get(ctx, client.ObjectKey{Name: name}, &q); err != nil {
			return err
		}
		if differs, err := edit(&q); err != nil || !differs {
			return err
		}
		return a.client.Status().Update(ctx, &q)
	}))
}
