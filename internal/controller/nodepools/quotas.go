package nodepools

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
)

// accounts are the GPUQuotas as they would stand once the pods that were counted so far ran.
type accounts struct {
	byNamespace map[string]quota.Set
	used        map[*quota.Quota]quota.Usage
}

func (s *round) readAccounts(ctx context.Context, pending []*pod) (*accounts, error) {
	var list v1alpha1.GPUQuotaList
	err := s.client.List(ctx, &list, client.UnsafeDisableDeepCopy)
	all, a := quota.Compile(list.Items), &accounts{map[string]quota.Set{}, map[*quota.Quota]quota.Usage{}}
	for _, q := range all {
		a.used[q] = quota.Taken(q.Status, func(v1alpha1.AdmittedClaim) bool { return false })
	}
	for _, p := range pending {
		if _, known := a.byNamespace[p.object.Namespace]; !known && len(all) > 0 {
			namespace := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
			err = errors.Join(err, client.IgnoreNotFound(s.client.Get(ctx, client.ObjectKey{Name: p.object.Namespace}, namespace)))
			a.byNamespace[p.object.Namespace] = all.Selecting(namespace.Labels)
		}
	}
	return a, err
}

// admit closes the fits that a quota has no room for, and counts the dearest of the rest.
func (a *accounts) admit(namespace string, fits []fit) {
	var dearest quota.Usage
	for i, f := range fits {
		if f.zones == 0 || len(a.byNamespace[namespace]) == 0 {
			continue
		}
		wanted := quota.UsageOf(f.charges...)
		if refusal := a.refusal(namespace, wanted); refusal != "" {
			fits[i] = fit{refusal: refusal}
		} else if wanted.Total() > dearest.Total() {
			dearest = wanted
		}
	}
	a.count(namespace, dearest)
}

// refusal is empty if every quota of the namespace has room.
func (a *accounts) refusal(namespace string, wanted quota.Usage) string {
	for _, q := range a.byNamespace[namespace] {
		if quota.Check(q.GPUQuota, a.used[q], wanted) != nil {
			return "would take GPUQuota " + q.Name + " over its limit"
		}
	}
	return ""
}

func (a *accounts) count(namespace string, usage quota.Usage) {
	for _, q := range a.byNamespace[namespace] {
		a.used[q].Join(usage)
	}
}
