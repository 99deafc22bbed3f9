package overview

import (
	"context"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/snapshot"
)

const (
	poolRounds = 6
	poolPause  = 250 * time.Millisecond
	// More pools than this are a rollout, which is not worth the wait or the load.
	mostAwaitedPools = 16
)

type sliceLister = func(context.Context, metav1.ListOptions) (*resourceapi.ResourceSliceList, error)

// awaitPools reads again the pools that were caught half written. A plugin rewrites
// its slices one by one for every taint, just when an operator is likely to look.
func (s *Sources) awaitPools(ctx context.Context, list sliceLister) error {
	nodes := s.Snapshot.Nodes()
	for range poolRounds {
		nodes = slices.DeleteFunc(nodes, func(node string) bool { return !s.Fleet.Machine(node).Incomplete })
		if len(nodes) == 0 || len(nodes) > mostAwaitedPools {
			break
		}
		time.Sleep(poolPause)
		for _, node := range nodes {
			var pool []*resourceapi.ResourceSlice
			options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorNodeName, node).String()}
			if err := snapshot.Each(ctx, list, options, func(slice *resourceapi.ResourceSlice) {
				fleet.ApplyTaintRules(slice, s.Snapshot.Rules)
				pool = append(pool, slice)
			}); err != nil {
				return err
			}
			s.Fleet.SetPool(node, pool)
		}
	}
	return nil
}
