package plugin

import (
	"context"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/gpunode"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

const (
	// reviewInterval is the pause between looks at a claim that is not in order.
	reviewInterval  = 2 * time.Second
	parallelReviews = 8
)

// keepReviewing has held claims compared with their allocations whenever there
// is cause to: a node may read a claim, but not watch it.
//
// The kubelet makes a pod's directory before its volumes and its sandbox. That
// is early enough for a claim to move before the pod's first container is
// created, and needs no controller.
func (n *node) keepReviewing(ctx context.Context) {
	logger := klog.FromContext(ctx)
	var (
		arrivals <-chan fsnotify.Event
		missed   <-chan error
		watch    = func() {}
	)
	if pods, err := fsnotify.NewWatcher(); err != nil {
		logger.Error(err, "Cannot watch for new pods, so a claim that is allocated anew may be noticed late; raise fs.inotify.max_user_instances")
	} else {
		defer pods.Close()
		arrivals, missed = pods.Events, pods.Errors
		watch = func() {
			if len(pods.WatchList()) == 0 {
				_ = pods.Add(n.podsDir()) // The kubelet may have yet to make it.
			}
		}
	}
	ticker := time.NewTicker(min(reviewInterval, n.options.ScanInterval))
	defer ticker.Stop()

	var failed sync.Map
	canGainPods := func(claim record.Claim) bool { return !claim.OwnedByPod }
	unsettled := func(claim record.Claim) bool {
		_, again := failed.LoadAndDelete(claim.UID)
		return again || len(claim.Leftovers) > 0 || len(n.preparer.Unallocated(claim)) > 0
	}
	for due := func(record.Claim) bool { return true }; ; {
		watch()
		var reviews errgroup.Group
		reviews.SetLimit(parallelReviews)
		claims := slices.DeleteFunc(append(n.reservations.Claims(), n.preparer.Collected()...), func(claim record.Claim) bool { return !due(claim) })
		for _, claim := range claims {
			reviews.Go(func() error {
				err := n.preparer.Review(ctx, claim.UID)
				if err != nil {
					failed.Store(claim.UID, err)
				}
				return err
			})
		}
		if err := reviews.Wait(); err != nil {
			logger.V(1).Info("Cannot yet bring a claim's holds into line with its allocation", "cause", err)
		}
		if first := !n.reviewed.Swap(true); first || len(claims) > 0 {
			n.changed()
		}
		select {
		case <-ctx.Done():
			return
		case event := <-arrivals:
			due = func(claim record.Claim) bool { return event.Has(fsnotify.Create) && canGainPods(claim) }
		case err := <-missed:
			logger.V(1).Info("May have missed new pods", "cause", err)
			due = canGainPods
		case <-n.replanned:
			due = n.unlisted
		case <-ticker.C:
			due = unsettled
		}
	}
}

// unlisted says that the controller does not list one of a claim's holds. It may only be late.
func (n *node) unlisted(claim record.Claim) bool {
	return slices.ContainsFunc(claim.Holds, func(hold record.Hold) bool {
		managed, ok := n.inventory.ByUUID(hold.GPU)
		return ok && !hold.Admin && !slices.ContainsFunc(n.plan.Allocations(managed.GPU()), func(a gpunode.Allocation) bool {
			return string(a.Claim.UID) == claim.UID && a.AllocatedAt == claim.AllocatedAt && a.Device == hold.Use().Device
		})
	})
}

func (n *node) podsDir() string {
	return filepath.Join(n.options.HostRoot, n.options.KubeletDir, "pods")
}
