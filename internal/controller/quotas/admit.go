package quotas

import (
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
)

// ValidateUpdate refuses a new allocation that some quota has no room for.
func (a *Accounts) ValidateUpdate(ctx context.Context, old, claim *resourceapi.ResourceClaim) (admission.Warnings, error) {
	if old.Status.Allocation != nil || claim.Status.Allocation == nil {
		return nil, nil
	}
	request, _ := admission.RequestFromContext(ctx) // Without one it is no dry run.
	return nil, a.admit(ctx, claim, old.ResourceVersion, ptr.Deref(request.DryRun, false))
}

// ValidateCreate passes all, as a claim is created without a status.
func (*Accounts) ValidateCreate(context.Context, *resourceapi.ResourceClaim) (admission.Warnings, error) {
	return nil, nil
}

// ValidateDelete passes all.
func (*Accounts) ValidateDelete(context.Context, *resourceapi.ResourceClaim) (admission.Warnings, error) {
	return nil, nil
}

func (a *Accounts) admit(ctx context.Context, claim *resourceapi.ResourceClaim, version string, dryRun bool) error {
	var all v1alpha1.GPUQuotaList
	if err := a.client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return err
	}
	namespace := namespaceMetadata()
	if err := a.client.Get(ctx, client.ObjectKey{Name: claim.Namespace}, namespace); err != nil {
		return err
	}
	quotas, wanted := quota.Compile(all.Items).Selecting(namespace.Labels), quota.Usage{}
	if err := a.charge(ctx, claim, wanted); err != nil {
		return err
	}
	entry := v1alpha1.AdmittedClaim{
		ClaimReference:  v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		ResourceVersion: version, At: metav1.Now(), Models: wanted.List(),
	}
	enterInAll := func(write bool) error {
		for _, q := range quotas {
			if err := a.change(ctx, q.Name, func(q *v1alpha1.GPUQuota) (bool, error) { return write, enter(q, entry) }); err != nil {
				return err
			}
		}
		return nil
	}
	// A pod that waits for one quota must take no room in another.
	if len(quotas) > 1 {
		if err := enterInAll(false); err != nil {
			return err
		}
	}
	return enterInAll(!dryRun)
}

// enter takes the place of an earlier try for the same claim.
func enter(q *v1alpha1.GPUQuota, entry v1alpha1.AdmittedClaim) error {
	status := &q.Status
	if status.ObservedGeneration != q.Generation {
		return fmt.Errorf("GPUQuota %s has just changed, and its claims are being counted; the scheduler will try again", q.Name)
	}
	earlier := func(other v1alpha1.AdmittedClaim) bool { return other.UID == entry.UID }
	used, wanted := quota.Taken(*status, earlier), quota.Usage{}
	wanted.AddListed(entry.Models)
	status.Admitted = append(slices.DeleteFunc(status.Admitted, earlier), entry)
	return quota.Check(q, used, wanted)
}
