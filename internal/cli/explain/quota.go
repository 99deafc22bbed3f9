package explain

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// quotaUsage is a quota, and what has been charged to it.
type quotaUsage struct {
	*corev1.ResourceQuota
	used corev1.ResourceList
}

// charge is what creating a pod and its claims adds. The pod is nil if it is not to be created.
type charge struct {
	pod            *corev1.Pod
	ofPod, ofClaim corev1.ResourceList
}

// chargeFor returns the part of a charge that counts against the quota. One that has scopes counts no claims.
func (q *quotaUsage) chargeFor(c charge) corev1.ResourceList {
	scopes := scopesOf(q.ResourceQuota)
	switch {
	case len(scopes) == 0:
		return plus(c.ofPod, c.ofClaim)
	case c.pod == nil || slices.ContainsFunc(scopes, func(s corev1.ScopedResourceSelectorRequirement) bool { return !inScope(c.pod, s) }):
		return nil
	}
	return c.ofPod
}

// excess describes the limit that a charge would pass, if there is one.
func (q *quotaUsage) excess(c charge) string {
	share := q.chargeFor(c)
	for _, name := range slices.Sorted(maps.Keys(q.Spec.Hard)) {
		more, used, hard := share[name], q.used[name], q.Spec.Hard[name]
		total := used.DeepCopy()
		if total.Add(more); !more.IsZero() && total.Cmp(hard) > 0 {
			return fmt.Sprintf("the ResourceQuota %s limits %s to %s, with %s taken and %s more needed", q.Name, name, &hard, &used, &more)
		}
	}
	return ""
}

// namespaceQuotas are the quotas of one namespace.
type namespaceQuotas struct {
	quotas []*quotaUsage
	// unread says what is missing from them.
	unread string
}

// chargeQuotas charges each replica in turn, and refuses the objects that a quota would.
func (cl *Cluster) chargeQuotas(ctx context.Context, unapplied []*corev1.ResourceQuota, demands []*Demand) error {
	all, made := map[string]*namespaceQuotas{}, map[*resourceapi.ResourceClaim]bool{}
	for _, d := range demands {
		isNew := d.Pod != nil && d.Pod.UID == ""
		exists := func(c Claim) bool { return c.shared != nil && (c.shared.UID != "" || made[c.shared]) }
		if d.Invalid != "" || !isNew && !slices.ContainsFunc(d.Pending, func(c Claim) bool { return !exists(c) }) {
			continue
		}
		if all[d.Namespace] == nil {
			var err error
			if all[d.Namespace], err = cl.readQuotas(ctx, d.Namespace, unapplied); err != nil {
				return err
			}
		}
		qs := all[d.Namespace]
		if qs.unread != "" {
			d.addUnchecked(qs.unread)
		}
		// A template, or a workload with no replicas, is checked as one pod and charged nothing.
		for replica := 0; replica < max(d.replicas, 1) && len(qs.quotas) > 0; replica++ {
			c := charge{ofClaim: cl.claimsCharge(slices.DeleteFunc(slices.Clone(d.Pending), exists))}
			if isNew {
				c.pod, c.ofPod = d.Pod, podCharge(d.Pod)
			}
			if excess := qs.excess(c); excess != "" {
				d.refuseByQuota(excess, replica)
				break
			}
			if d.replicas > 0 {
				qs.add(c)
				for _, c := range d.Pending {
					made[c.shared] = true
				}
			}
		}
	}
	return nil
}

func (d *Demand) refuseByQuota(excess string, admitted int) {
	if admitted > 0 {
		excess = fmt.Sprintf("after %d of its %d pods, %s", admitted, d.replicas, excess)
	}
	// A dry run may have said the same.
	d.refused = append(slices.DeleteFunc(d.refused, func(r string) bool { return strings.Contains(r, exceededQuota) }), excess)
	d.Notes = append(d.Notes, fmt.Sprintf("Ask for less, end other pods or claims of the namespace %s, or have an administrator raise the quota.", d.Namespace))
}

func (qs *namespaceQuotas) excess(c charge) string {
	for _, q := range qs.quotas {
		if excess := q.excess(c); excess != "" {
			return excess
		}
	}
	return ""
}

func (qs *namespaceQuotas) add(c charge) {
	for _, q := range qs.quotas {
		q.used = plus(q.used, q.chargeFor(c))
	}
}

// readQuotas reads a namespace's quotas. Those in the files replace the cluster's of the same name.
func (cl *Cluster) readQuotas(ctx context.Context, namespace string, unapplied []*corev1.ResourceQuota) (*namespaceQuotas, error) {
	qs := &namespaceQuotas{}
	for _, quota := range unapplied {
		if quota.Namespace == namespace {
			qs.quotas = append(qs.quotas, &quotaUsage{ResourceQuota: quota})
		}
	}
	if len(qs.quotas) > 0 {
		if err := cl.chargeExisting(ctx, namespace, qs); err != nil {
			return nil, err
		}
	}
	if cl.client == nil {
		return qs, nil
	}
	err := snapshot.Each(ctx, cl.client.CoreV1().ResourceQuotas(namespace).List, metav1.ListOptions{}, func(quota *corev1.ResourceQuota) {
		if !slices.ContainsFunc(qs.quotas, func(q *quotaUsage) bool { return q.Name == quota.Name }) {
			qs.quotas = append(qs.quotas, &quotaUsage{quota, quota.Status.Used})
		}
	})
	if apierrors.IsForbidden(err) {
		qs.unread, err = "the namespace's quotas, which could not be read", nil
	}
	return qs, err
}

// chargeExisting does what Kubernetes will when the quotas are applied.
func (cl *Cluster) chargeExisting(ctx context.Context, namespace string, qs *namespaceQuotas) error {
	for _, c := range cl.Claims {
		if c.Namespace != namespace {
			continue
		}
		cost := cl.claimsCharge(Claims{{DeviceClaim: c.Spec.Devices}})
		if c.Annotations[resourceapi.ExtendedResourceClaimAnnotation] == "true" && cl.client != nil {
			// Its pod is charged for these.
			for name := range cl.extended {
				if !strings.HasPrefix(string(name), resourceapi.ResourceDeviceClassPrefix) {
					delete(cost, corev1.DefaultResourceRequestsPrefix+name)
				}
			}
		}
		qs.add(charge{ofClaim: cost})
	}
	if cl.client == nil {
		return nil
	}
	err := snapshot.Each(ctx, cl.client.CoreV1().Pods(namespace).List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if !podstate.Ended(pod) {
			qs.add(charge{pod: pod, ofPod: podCharge(pod)})
		}
	})
	if apierrors.IsForbidden(err) {
		qs.unread, err = "what the namespace's pods take of the files' quotas, as they could not be read", nil
	}
	return err
}
