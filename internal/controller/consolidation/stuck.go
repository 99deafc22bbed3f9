package consolidation

import (
	"cmp"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const (
	mostStuck = 20
	// schedulerRefuses is for a pod that has room, where a filter would not have it.
	schedulerRefuses = "SchedulerRefuses"
)

var obstacleMessages = map[consolidate.Obstacle]string{
	consolidate.NoNodeSuits:     "no other node is in use, takes pods, and suits its node affinity and tolerations",
	consolidate.NoCapableDevice: "no other node in use that suits it has a device as capable as its own",
	consolidate.NoGPURoom:       "the other nodes in use that suit it have no such device free",
	consolidate.NoCPUOrMemory:   "the nodes with a device for it have too little CPU or memory free",
	consolidate.NoOtherResource: "the nodes with a device for it have too little free of ",
	consolidate.NoPodSlot:       "the nodes with room for it have all the pods that they may have",
	consolidate.RecentlyLeft:    "it fits only on nodes that its workload was moved off in the last day",
	consolidate.RoomPromised:    "its room goes to a pending pod or to a better step",
	consolidate.NotWithOthers:   "it fits elsewhere by itself, but not together with its node's other pods",
}

func (s *cluster) describeStuck(all []consolidate.Stuck) (described []v1alpha1.StuckPod) {
	for _, stuck := range all[:min(len(all), mostStuck)] {
		why, message := string(stuck.Obstacle), cmp.Or(obstacleMessages[stuck.Obstacle], string(stuck.Obstacle))+string(stuck.Resource)
		if stuck.Obstacle == consolidate.NotWithOthers {
			if refusals := s.barred.refusals[stuck.Pod]; len(refusals) > 0 {
				why, message = schedulerRefuses, refusals[len(refusals)-1].Message
			} else if s.reviewIsFull && s.movable[stuck.Pod].needsFilters {
				continue // Nobody has checked, as a warning says.
			}
		}
		described = append(described, v1alpha1.StuckPod{Pod: stuck.Pod, Node: stuck.Node, Reason: why, Message: message})
	}
	return described
}
