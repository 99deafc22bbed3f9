package nodepools

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// mostEvents is how many pods one round tells how they stand.
const mostEvents = 50

// isUnsure says that a request which no pod needs now may be needed in a moment.
// A node's claims show later than its pods stop pending, so its room may be gone already.
func (s *planning) isUnsure() bool {
	for i, o := range s.present {
		// A gang counts on its first nodes for long, which must not keep every request alive.
		settled := s.guarded.Has(o.Name) && !s.isFresh(o.node) && s.at.Sub(s.gangMovedAt) >= settleTime
		if len(s.problem.Coming[i].Pods) > 0 && !settled {
			return true
		}
	}
	return s.partial
}

// releaseGuards ends the stand-ins whose nodes no gang needs kept from the autoscaler.
func (s *planning) releaseGuards(ctx context.Context) (err error) {
	for _, p := range s.usable {
		for _, standIn := range p.guards {
			if !s.guarded.Has(standIn.Spec.NodeName) && (!s.partial || len(s.gangs) == 0) {
				err = errors.Join(err, s.end(ctx, standIn, arrived))
			}
		}
	}
	return err
}

func (s *planning) apply(ctx context.Context) (err error) {
	for _, p := range s.usable {
		p.Status.Pods = 0
	}
	present, asked, unsure := len(s.present), len(s.present)+len(s.underWay), s.isUnsure()
	for i, coming := range s.problem.Coming[:asked] {
		switch p := s.usable[coming.Pool]; {
		case i < present:
			s.assign(coming, nil)
		case len(coming.Pods) > 0 || unsure:
			s.assign(coming, p)
		default:
			standIn := s.underWay[i-present].standIn
			p.requests = slices.DeleteFunc(p.requests, func(other *corev1.Pod) bool { return other == standIn })
			how := withdrawn
			// Pods can be bound there before the node says that it is ready.
			if slices.ContainsFunc(p.nodes, func(n *node) bool { return n.Name == standIn.Spec.NodeName && len(n.gpus) > 0 }) {
				how = arrived
			}
			err = errors.Join(err, s.end(ctx, standIn, how))
		}
	}
	for _, planned := range s.problem.Coming[asked:] {
		if failure := s.request(ctx, s.usable[planned.Pool], planned); failure != nil {
			return errors.Join(err, failure)
		}
		s.assign(planned, s.usable[planned.Pool])
	}
	for _, p := range slices.Concat(s.members...) {
		if s.problem.Added < grow.MostNodes {
			s.tell(p, corev1.EventTypeWarning, "NoNodeRequested", "No node is requested, as each pool that suits the pod is at its maxNodes, or has just failed a launch")
		}
	}
	return err
}

// assign takes a node's pods off the members. They wait for a request in the pool, if one is given.
func (s *planning) assign(planned grow.Node, in *pool) {
	for _, group := range planned.Pods {
		p := s.members[group][0]
		if s.members[group] = s.members[group][1:]; in != nil {
			in.Status.Pods++
			s.tell(p, corev1.EventTypeNormal, "NodeRequested", "The pod fits on a node that is requested in pool "+in.Name)
		}
	}
}

func (r *round) tell(p *pod, kind, reason, message string) {
	if p.told != message && r.events < mostEvents {
		p.told, r.events = message, r.events+1
		// The recorder takes Events that differ only in their text for one, and keeps the first.
		related := &corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "GPUNodePool", FieldPath: r.at.UTC().Format(time.RFC3339Nano)}
		r.recorder.Eventf(p.object, related, kind, reason, "RequestNode", "%.1000s", message)
	}
}
