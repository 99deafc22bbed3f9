package quotas

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// freeLeftovers lets a waiting pod hold nothing. The scheduler allocates a pod's claims
// one by one, and if a quota refuses the second, it leaves the first allocated to nobody.
func (a *Accounts) freeLeftovers(ctx context.Context, waiting []*corev1.Pod) (err error) {
	for _, pod := range waiting {
		names, _ := podstate.ClaimNames(pod)
		for _, name := range names {
			if fault := a.free(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}); !apierrors.IsConflict(fault) {
				err = errors.Join(err, client.IgnoreNotFound(fault))
			}
		}
	}
	return err
}

func (a *Accounts) free(ctx context.Context, key client.ObjectKey) error {
	var cached, claim resourceapi.ResourceClaim
	if err := a.client.Get(ctx, key, &cached); err != nil || cached.Status.Allocation == nil {
		return err
	}
	if err := a.server.Get(ctx, key, &claim); err != nil || claim.Status.Allocation == nil || len(claim.Status.ReservedFor) > 0 {
		return err
	}
	claim.Status.Allocation, claim.Status.Devices = nil, nil
	err := a.client.Status().Update(ctx, &claim)
	if err == nil {
		klog.FromContext(ctx).Info("Deallocated a claim", "claim", key, "reason", "its pod waits for room in a GPUQuota")
	}
	return err
}
