package consolidation

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

const (
	mostIdleClaims = 100
	pluginsAtOnce  = 16
	askingTimeout  = 20 * time.Second
	// idleJitter is how far the start of an idle spell may seem to move between reports.
	idleJitter = 5 * time.Minute
)

type usageSource interface {
	Report(ctx context.Context, node string, pods ...types.UID) (report.Node, error)
}

// idleness finds the claims that are held and do no work. A nil one finds none.
type idleness struct {
	usage usageSource
	after time.Duration
	// since keeps each claim's time steady, so that the status is not written each round.
	since map[types.UID]metav1.Time
}

// claims returns the longest idle, and the number of all.
func (i *idleness) claims(ctx context.Context, held claims, listed []v1alpha1.IdleClaim) ([]v1alpha1.IdleClaim, int32) {
	if i == nil {
		return nil, 0
	}
	if i.since == nil {
		i.since = startsOf(listed)
	}
	ctx, cancel := context.WithTimeout(ctx, askingTimeout)
	defer cancel()
	var all []v1alpha1.IdleClaim
	var silent int
	var lock sync.Mutex
	var group errgroup.Group
	group.SetLimit(pluginsAtOnce)
	for node := range held.nodes() {
		group.Go(func() error {
			usage, err := i.usage.Report(ctx, node)
			lock.Lock()
			defer lock.Unlock()
			if all = append(all, i.on(node, usage, held)...); err != nil {
				silent++
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		klog.FromContext(ctx).V(1).Info("Some nodes' idle claims are not known", "nodes", silent, "firstError", err)
	}
	silentNodes.WithLabelValues().Set(float64(silent))
	i.since = startsOf(all)
	slices.SortFunc(all, func(a, b v1alpha1.IdleClaim) int {
		return cmp.Or(a.IdleSince.Compare(b.IdleSince.Time), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return all[:min(len(all), mostIdleClaims)], int32(len(all))
}

// on takes a claim to be as idle as its busiest device. One without a figure is not idle.
func (i *idleness) on(node string, usage report.Node, held claims) (idle []v1alpha1.IdleClaim) {
	shortest := map[v1alpha1.ClaimReference]time.Duration{}
	for _, pod := range usage.Pods {
		for _, device := range pod.Devices {
			reference := v1alpha1.ClaimReference{Namespace: pod.Namespace, Name: device.Claim, UID: device.ClaimUID}
			idleFor := time.Duration(ptr.Deref(device.IdleSeconds, 0) * float64(time.Second))
			if before, seen := shortest[reference]; !seen || idleFor < before {
				shortest[reference] = idleFor
			}
		}
	}
	for reference, idleFor := range shortest {
		known := held[types.NamespacedName{Namespace: reference.Namespace, Name: reference.Name}]
		if idleFor < i.after || known == nil || known.uid != reference.UID || len(known.held) == 0 {
			continue
		}
		since := metav1.NewTime(time.Now().Add(-idleFor)).Rfc3339Copy()
		if before := i.since[reference.UID]; since.Sub(before.Time).Abs() < idleJitter {
			since = before
		}
		idle = append(idle, v1alpha1.IdleClaim{ClaimReference: reference, Node: node, IdleSince: since})
	}
	return idle
}

func startsOf(idle []v1alpha1.IdleClaim) map[types.UID]metav1.Time {
	starts := map[types.UID]metav1.Time{}
	for _, c := range idle {
		starts[c.UID] = c.IdleSince
	}
	return starts
}
