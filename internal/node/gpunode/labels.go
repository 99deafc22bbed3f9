package gpunode

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/wake"
)

const labelRetry = 2 * time.Second

// labelSync brings a label into line. It returns the time after which to look again, or zero.
type labelSync func(context.Context, *corev1.Node) (time.Duration, error)

// seeNode brings a label back when somebody removes it, or the Node registers anew.
func (s *Syncer) seeNode(node *corev1.Node) {
	s.watchedNode.Store(node)
	s.inUse.wake.Send()
	s.clique.wake.Send()
}

func (s *Syncer) keepLabel(ctx context.Context, label string, changes wake.Signal, sync labelSync) {
	var again <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-changes:
		case <-again:
		}
		again = nil
		if node := s.watchedNode.Load(); node != nil {
			pause, err := sync(ctx, node)
			if err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot keep the Node's label up to date", "label", label)
				pause = labelRetry
			}
			if pause > 0 {
				again = time.After(pause)
			}
		}
	}
}
