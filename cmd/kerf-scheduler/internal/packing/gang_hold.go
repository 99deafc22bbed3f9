package packing

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// neverEnds says that a pod is a server's, which its controller keeps running.
func neverEnds(pod *corev1.Pod) bool {
	return pod.Spec.RestartPolicy == corev1.RestartPolicyAlways && pod.Spec.ActiveDeadlineSeconds == nil && metav1.GetControllerOfNoCopy(pod) != nil
}

// holdSeats keeps a gang that has waited from being starved by younger pods. It returns nil for one that
// would not fit even once all pods with an end had ended, and for one that is not first in line for its nodes.
func (pl *planning) holdSeats(units []victimUnit) *seatBooking {
	r, now := pl.record, time.Now()
	due := pl.gang.Oldest().CreationTimestamp.Add(gang.HoldAfter)
	if r.hold.RestEnd.After(due) {
		due = r.hold.RestEnd
	}
	if now.Before(due) {
		r.retryAt = due
		return nil
	}
	if pl.gang.Needed() == 0 || pl.isBehindAnother() {
		return nil
	}
	var (
		plan  gang.Preemption
		found bool
	)
	for _, anyPod := range []bool{false, true} {
		if plan, found = gang.Hold(pl.problem, pl.ending(units, anyPod)); found {
			break
		}
	}
	if !found || !pl.affords(plan.Plan) || !r.hold.GoesOn(plan.Cost.Pods, now) {
		return nil
	}
	return pl.bookingOf(plan.Plan, holding, waitingTime)
}

// ending are the units that will end by themselves: those with GPUs, or any.
func (pl *planning) ending(units []victimUnit, anyPod bool) gang.Victims {
	running := pl.victimsAmong(units, func(u victimUnit) bool { return (anyPod || u.holdsGPUs()) && !u.hasPod(neverEnds) })
	for i, u := range pl.units {
		if !u.Leaving {
			running.All[i].Age = time.Since(podstate.Condition(u.pods[0].GetPod(), corev1.PodScheduled).LastTransitionTime.Time)
		}
	}
	return running
}

// declines says that the gang passes over a plan, to wait for the level that it prefers. One that has had victims does not.
func (pl *planning) declines(plan gang.Plan) bool {
	return pl.gang.Preferred != "" && len(pl.record.victims) == 0 && gang.Declines(pl.problem, plan, pl.gang.Preferred, pl.ending(pl.allUnits(), false))
}

// isBehindAnother says that a gang ahead of this one holds nodes that it could use too.
func (pl *planning) isBehindAnother() bool {
	return slices.ContainsFunc(pl.nodes, func(c *candidate) bool {
		other := pl.plugin.gangs.records[c.keptFor]
		return other != nil && other.booking.isFor(holding) && slices.ContainsFunc(pl.shapes, func(s *memberShape) bool { return s.couldUse(c) })
	})
}

func (s *memberShape) couldUse(c *candidate) bool {
	for _, r := range s.options.Requests {
		for _, need := range r.Needs {
			for _, g := range c.node.GPUs {
				if s.allowed[c.index] && need.Selector.Offer(g.Hardware).Devices != 0 {
					return true
				}
			}
		}
	}
	return false
}
