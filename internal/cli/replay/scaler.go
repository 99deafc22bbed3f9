package replay

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// closed stands for a node that takes no pod.
var closed = &placement.Node{Free: placement.Resources{MilliCPU: -1, Memory: -1}}

// scaler does a node autoscaler's part under churn: it switches a node on for a
// pod that fits on no other, and off once it has stayed empty. It moves no pod.
type scaler struct {
	*cluster
	// boot and scaleDown are in hours, as all times are.
	boot, scaleDown float64
	power           []power
	// view is reused from pod to pod.
	view []*placement.Node
}

// power is the state of one node.
type power struct {
	on                bool
	readyAt, lastUsed float64
	fencedUntil       float64
}

// newScaler keeps all nodes on if there is no timing.
func newScaler(c *cluster, t *Timing) *scaler {
	s := &scaler{cluster: c, power: slices.Repeat([]power{{on: t == nil}}, len(c.nodes)), scaleDown: lifetimes}
	if t != nil {
		s.boot, s.scaleDown = t.NodeBoot.Hours(), t.ScaleDownDelay.Hours()
	}
	return s
}

func (p power) ready(now float64) bool { return p.on && p.readyAt <= now }

// admit tries the nodes that are ready, then those that boot, and then those that are off.
func (s *scaler) admit(shape int, now float64) (running, bool) {
	s.observe(shape)
	for _, eligible := range []func(power) bool{
		func(p power) bool { return p.ready(now) },
		func(p power) bool { return p.on && !p.ready(now) },
		func(p power) bool { return !p.on },
	} {
		s.view = append(s.view[:0], s.nodes...)
		open := 0
		for i, p := range s.power {
			if eligible(p) && p.fencedUntil <= now {
				open++
			} else {
				s.view[i] = closed
			}
		}
		if open == 0 {
			continue
		}
		if pod, placed := s.placeAmong(s.view, shape); placed {
			if !s.power[pod.Node].on {
				s.power[pod.Node] = power{on: true, readyAt: now + s.boot, lastUsed: now + s.boot}
			}
			return pod, true
		}
	}
	return running{shape: shape}, false
}

// pass lets a time go by in which no pod comes or goes, and returns the node-hours after the warm-up.
func (s *scaler) pass(from, to float64) (hours float64) {
	for i := range s.power {
		p := &s.power[i]
		if !p.on {
			continue
		}
		if s.podsOn[i] > 0 {
			p.lastUsed = max(p.lastUsed, to)
		}
		offAt := p.lastUsed + s.scaleDown
		hours += max(0, min(to, offAt)-max(from, warmUp))
		p.on = s.podsOn[i] > 0 || offAt > to
	}
	return hours
}
