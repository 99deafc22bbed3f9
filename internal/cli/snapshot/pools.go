package snapshot

import (
	"context"
	"slices"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/kerf-gpu/kerf/internal/fleet/poolstate"
)

const (
	poolRounds = 6
	poolPause  = 250 * time.Millisecond
	// More pools than this are a rollout, which is not worth the wait or the load.
	mostAwaitedPools = 16
)

// awaitPools reads again the pools that were caught half written. A plugin rewrites
// its slices one by one for every taint, just when an operator is likely to look.
func (s *Snapshot) awaitPools(ctx context.Context, list func(context.Context, fields.Selector) ([]encodedSlice, error)) (err error) {
	nodes := s.Nodes()
	for range poolRounds {
		if nodes = slices.DeleteFunc(nodes, s.complete); len(nodes) == 0 || len(nodes) > mostAwaitedPools {
			break
		}
		time.Sleep(poolPause)
		for _, node := range nodes {
			if s.encoded[node], err = list(ctx, fields.OneTermEqualSelector(resourceapi.ResourceSliceSelectorNodeName, node)); err != nil {
				return err
			}
		}
	}
	return nil
}

// complete says whether the driver's pool on a node has all slices of its newest generation.
func (s *Snapshot) complete(node string) bool {
	var count poolstate.Count
	for _, slice := range s.encoded[node] {
		if pool := slice.pool(); slice.driver() == s.Driver && pool.Name == node {
			count.Add(pool)
		}
	}
	return count.Complete()
}
