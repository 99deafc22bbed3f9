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

// account is a quota, and what has been charged to it.
type account struct {
	*corev1.ResourceQuota
	used corev1.ResourceList
}

// charge is what creating a pod and its claims adds. The pod is nil if it is not to be created.
type charge struct {
	pod            *corev1.Pod
	ofPod, ofClaim corev1.ResourceList
}

// share is the part of a charge that falls on the account. Claims have no scopes.
func (a *account) share(c charge) corev1.ResourceList {
	scopes := scopesOf(a.ResourceQuota)
	switch {
	case len(scopes) == 0:
		return plus(c.ofPod, c.ofClaim)
	case c.pod == nil || slices.ContainsFunc(scopes, func(s corev1.ScopedResourceSelectorRequirement) bool { return !inScope(c.pod, s) }):
		return nil
	}
	return c.ofPod
}

// excess describes the limit that a charge would pass, if there is one.
func (a *account) excess(c charge) string {
	share := a.share(c)
	for _, name := range slices.Sorted(maps.Keys(a.Spec.Hard)) {
		more, used, hard := share[name], a.used[name], a.Spec.Hard[name]
		total := used.DeepCopy()
		if total.Add(more); !more.IsZero() && total.Cmp(hard) > 0 {
			return fmt.Sprintf("the ResourceQuota %s limits %s to %s, with %s taken and %s more needed", a.Name, name, &hard, &used, &more)
		}
	}
	return ""
}

// books are a namespace's accounts.
type books struct {
	accounts []*account
	// unread says what is missing from them.
	unread string
}

// chargeQuotas charges each replica in turn, and refuses the subjects that a quota would.
func (w *World) chargeQuotas(ctx context.Context, unapplied []*corev1.ResourceQuota, demands []*demand) error {
	all, made := map[string]*books{}, map[*resourceapi.ResourceClaim]bool{}
	for _, d := range demands {
		isNew := d.pod != nil && d.pod.UID == ""
		exists := func(c claim) bool { return c.shared != nil && (c.shared.UID != "" || made[c.shared]) }
		if d.broken != "" || !isNew && !slices.ContainsFunc(d.claims, func(c claim) bool { return !exists(c) }) {
			continue
		}
		if all[d.Namespace] == nil {
			var err error
			if all[d.Namespace], err = w.openBooks(ctx, d.Namespace, unapplied); err != nil {
				return err
			}
		}
		b := all[d.Namespace]
		if b.unread != "" {
			d.skip(b.unread)
		}
		// What makes no pod yet is judged as one, and charged nothing.
		for replica := 0; replica < max(d.replicas, 1) && len(b.accounts) > 0; replica++ {
			c := charge{ofClaim: w.claimsCharge(slices.DeleteFunc(slices.Clone(d.claims), exists))}
			if isNew {
				c.pod, c.ofPod = d.pod, podCharge(d.pod)
			}
			if excess := b.excess(c); excess != "" {
				d.refuseByQuota(excess, replica)
				break
			}
			if d.replicas > 0 {
				b.add(c)
				for _, c := range d.claims {
					made[c.shared] = true
				}
			}
		}
	}
	return nil
}

func (d *demand) refuseByQuota(excess string, admitted int) {
	if admitted > 0 {
		excess = fmt.Sprintf("after %d of its %d pods, %s", admitted, d.replicas, excess)
	}
	// A dry run may have said the same.
	d.refused = append(slices.DeleteFunc(d.refused, func(r string) bool { return strings.Contains(r, exceededQuota) }), excess)
	d.Notes = append(d.Notes, fmt.Sprintf("Ask for less, end other pods or claims of the namespace %s, or have an administrator raise the quota.", d.Namespace))
}

func (b *books) excess(c charge) string {
	for _, a := range b.accounts {
		if excess := a.excess(c); excess != "" {
			return excess
		}
	}
	return ""
}

func (b *books) add(c charge) {
	for _, a := range b.accounts {
		a.used = plus(a.used, a.share(c))
	}
}

// openBooks lets the quotas that are yet to be applied replace those of the same name.
func (w *World) openBooks(ctx context.Context, namespace string, unapplied []*corev1.ResourceQuota) (*books, error) {
	b := &books{}
	for _, quota := range unapplied {
		if quota.Namespace == namespace {
			b.accounts = append(b.accounts, &account{ResourceQuota: quota})
		}
	}
	if len(b.accounts) > 0 {
		if err := w.chargeExisting(ctx, namespace, b); err != nil {
			return nil, err
		}
	}
	if w.client == nil {
		return b, nil
	}
	err := snapshot.Each(ctx, w.client.CoreV1().ResourceQuotas(namespace).List, metav1.ListOptions{}, func(quota *corev1.ResourceQuota) {
		if !slices.ContainsFunc(b.accounts, func(a *account) bool { return a.Name == quota.Name }) {
			b.accounts = append(b.accounts, &account{quota, quota.Status.Used})
		}
	})
	if apierrors.IsForbidden(err) {
		b.unread, err = "the namespace's quotas, which could not be read", nil
	}
	return b, err
}

// chargeExisting does what Kubernetes will when the quotas are applied.
func (w *World) chargeExisting(ctx context.Context, namespace string, b *books) error {
	for _, c := range w.Claims {
		if c.Namespace != namespace {
			continue
		}
		cost := w.claimsCharge(claims{{DeviceClaim: c.Spec.Devices}})
		if c.Annotations[resourceapi.ExtendedResourceClaimAnnotation] == "true" && w.client != nil {
			// Its pod is charged for these.
			for name := range w.extended {
				if !strings.HasPrefix(string(name), resourceapi.ResourceDeviceClassPrefix) {
					delete(cost, corev1.DefaultResourceRequestsPrefix+name)
				}
			}
		}
		b.add(charge{ofClaim: cost})
	}
	if w.client == nil {
		return nil
	}
	err := snapshot.Each(ctx, w.client.CoreV1().Pods(namespace).List, metav1.ListOptions{}, func(pod *corev1.Pod) {
		if !podstate.Ended(pod) {
			b.add(charge{pod: pod, ofPod: podCharge(pod)})
		}
	})
	if apierrors.IsForbidden(err) {
		b.unread, err = "what the namespace's pods take of the files' quotas, as they could not be read", nil
	}
	return err
}
