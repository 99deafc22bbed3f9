package nodepools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// outcome is how a request has ended.
type outcome string

const (
	arrived   outcome = "arrived"
	refused   outcome = "refused"
	timedOut  outcome = "timed_out"
	withdrawn outcome = "withdrawn"
)

var requestsEnded = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "kerf_node_requests_total", Help: "Requests for a node that have ended.",
}, []string{"pool", "outcome"})

// readStandIns ends the requests that have been answered or have failed, and gives each pool the rest.
func (s *round) readStandIns(ctx context.Context) error {
	if s.noStandIns {
		return nil
	}
	var list corev1.PodList
	if err := s.server.List(ctx, &list, client.InNamespace(s.Namespace), client.HasLabels{v1alpha1.NodePoolLabel}); err != nil {
		return err
	}
	s.noStandIns = len(list.Items) == 0
	slices.SortFunc(list.Items, func(a, b corev1.Pod) int { return cmp.Compare(a.Name, b.Name) })
	refusals, err := s.readRefusals(ctx, list.Items)
	for i := range list.Items {
		standIn := &list.Items[i]
		at := slices.IndexFunc(s.pools, func(p *pool) bool { return p.Name == standIn.Labels[v1alpha1.NodePoolLabel] })
		switch {
		case standIn.DeletionTimestamp != nil:
		case at < 0 || s.pools[at].fault != nil || !maps.Equal(standIn.Spec.NodeSelector, s.pools[at].Spec.NodeSelector):
			err = errors.Join(err, s.end(ctx, standIn, withdrawn))
		default:
			err = errors.Join(err, s.follow(ctx, s.pools[at], standIn, refusals[standIn.UID], list.Items))
		}
	}
	return err
}

func (s *round) follow(ctx context.Context, p *pool, standIn *corev1.Pod, refusal string, all []corev1.Pod) error {
	var host *node
	if i := slices.IndexFunc(p.nodes, func(n *node) bool { return n.Name == standIn.Spec.NodeName }); i >= 0 {
		host = p.nodes[i]
	}
	switch {
	case host != nil && host.stage == inService:
		if s.stillGuards(p, host, all) {
			return nil
		}
		// The last of a gang's nodes may take one failed launch and one more.
		if s.at.Sub(host.offersSince) < 2*p.launchTimeout() {
			p.guards = append(p.guards, standIn)
			return nil
		}
		return s.end(ctx, standIn, arrived)
	case standIn.Spec.NodeName == "" && refusal != "":
		s.fail(p, standIn, fmt.Sprintf("%s launched no node: %.600s", p.Spec.Autoscaler, refusal))
		return s.end(ctx, standIn, refused)
	case s.at.Sub(standIn.CreationTimestamp.Time) > p.launchTimeout() || host != nil && host.stage == overdue:
		message := fmt.Sprintf("no node came within %s; read the log of %s, or raise launchTimeout", p.launchTimeout(), p.Spec.Autoscaler)
		if standIn.Spec.NodeName != "" {
			message = fmt.Sprintf("the node %s offered no GPUs within %s; run kerf doctor, or raise launchTimeout", standIn.Spec.NodeName, p.launchTimeout())
		}
		s.fail(p, standIn, message)
		return s.end(ctx, standIn, timedOut)
	case podstate.Ended(standIn):
		return s.end(ctx, standIn, withdrawn)
	}
	p.requests = append(p.requests, standIn)
	return nil
}

// stillGuards keeps a stand-in on its node while the autoscaler could remove that as
// empty before the pods are bound, or an earlier stand-in could take it for a new one.
func (s *round) stillGuards(p *pool, host *node, all []corev1.Pod) bool {
	return !host.holdsClaims && s.at.Sub(host.offersSince) < settleTime/2 ||
		p.Spec.Autoscaler == v1alpha1.ClusterAutoscaler && slices.ContainsFunc(all, func(other corev1.Pod) bool {
			return other.Spec.NodeName == "" && other.Labels[v1alpha1.NodePoolLabel] == p.Name && !other.CreationTimestamp.After(host.offersSince.Add(interval))
		})
}

// readRefusals has the words of each autoscaler that will launch nothing for a stand-in.
func (s *round) readRefusals(ctx context.Context, standIns []corev1.Pod) (refusals map[types.UID]string, _ error) {
	if !slices.ContainsFunc(standIns, func(pod corev1.Pod) bool { return pod.Spec.NodeName == "" }) {
		return nil, nil
	}
	var list corev1.EventList
	if err := s.server.List(ctx, &list, client.InNamespace(s.Namespace), client.MatchingFields{"involvedObject.kind": "Pod"}); err != nil {
		return nil, err
	}
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
	refusals = map[types.UID]string{}
	for _, event := range list.Items {
		switch cmp.Or(event.Source.Component, event.ReportingController) + " " + event.Reason {
		case "karpenter FailedScheduling", "cluster-autoscaler NotTriggerScaleUp":
			refusals[event.InvolvedObject.UID] = event.Message
		case "karpenter Nominated", "cluster-autoscaler TriggeredScaleUp":
			delete(refusals, event.InvolvedObject.UID)
		}
	}
	return refusals, nil
}

func (s *round) request(ctx context.Context, p *pool, planned grow.Node) error {
	s.lastNamed = s.lastNamed.Add(time.Nanosecond)
	if s.at.After(s.lastNamed) {
		s.lastNamed = s.at
	}
	standIn := s.standIn(p, planned.Zones, s.lastNamed)
	// Even a request that fails may have been stored.
	s.noStandIns = false
	if err := s.client.Create(ctx, standIn); err != nil {
		s.fail(p, &corev1.Pod{}, fmt.Sprintf("the pod that asks for a node cannot be created: %.600v", err))
		return err
	}
	p.requests = append(p.requests, standIn)
	klog.FromContext(ctx).Info("Requested a node", "pool", p.Name, "standIn", standIn.Name, "reason", fmt.Sprintf("%d pending pods fit on it", len(planned.Pods)))
	return nil
}

func (s *round) end(ctx context.Context, standIn *corev1.Pod, how outcome) error {
	if err := s.client.Delete(ctx, standIn, client.GracePeriodSeconds(0)); err != nil {
		return client.IgnoreNotFound(err)
	}
	pool := standIn.Labels[v1alpha1.NodePoolLabel]
	requestsEnded.WithLabelValues(pool, string(how)).Inc()
	klog.FromContext(ctx).Info("Ended a request for a node", "pool", pool, "standIn", standIn.Name, "node", standIn.Spec.NodeName, "reason", how)
	return nil
}

// fail sets the pool aside, or only the zones that the request was for.
func (s *round) fail(p *pool, standIn *corev1.Pod, message string) {
	failure := &v1alpha1.LaunchFailure{At: metav1.NewTime(s.at).Rfc3339Copy(), Message: message}
	if r := zoneRequirement(standIn); r.Operator == corev1.NodeSelectorOpIn {
		open := p.openZones(s.at) &^ p.zonesOf(standIn)
		failure.Zones = p.within(open).Values
		if open&1 == 0 {
			failure.Zones = nil
		}
	}
	p.Status.LastFailure, s.failures[p.UID] = failure, failure
	s.recorder.Eventf(p.GPUNodePool, nil, corev1.EventTypeWarning, "LaunchFailed", "RequestNode", "%s", message)
}
