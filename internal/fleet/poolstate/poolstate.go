// Package poolstate says whether all ResourceSlices of a pool have been written.
// The plugin, the command line and package fleet all ask this. It is a package of
// its own so that the plugin need not link fleet.
package poolstate

import resourceapi "k8s.io/api/resource/v1"

// Count counts the slices of one pool. Its zero value has seen none.
type Count struct {
	// Newest is the pool as the slices of its highest generation describe it.
	Newest resourceapi.ResourcePool
	// Current slices are of that generation, and Outdated ones of an earlier one.
	Current, Outdated int64
}

// Add counts a slice, given its spec.pool. The order does not matter.
func (c *Count) Add(pool resourceapi.ResourcePool) {
	switch {
	case c.Current == 0 || pool.Generation > c.Newest.Generation:
		*c = Count{Newest: pool, Current: 1, Outdated: c.Outdated + c.Current}
	case pool.Generation == c.Newest.Generation:
		c.Current++
	default:
		c.Outdated++
	}
}

// Complete says that the newest generation has as many slices as it announces.
// Until then the scheduler allocates nothing from the pool. A pool without slices is complete.
func (c Count) Complete() bool { return c.Current == c.Newest.ResourceSliceCount }

// Whole says that a pool's slices are complete and that none is outdated. Until then, a
// device that is moving from one slice to another may be in neither, or in both.
func Whole(pool []resourceapi.ResourceSlice) bool {
	var count Count
	for i := range pool {
		count.Add(pool[i].Spec.Pool)
	}
	return count.Complete() && count.Outdated == 0
}
