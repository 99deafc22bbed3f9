package nodepools

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	quotautil "k8s.io/apiserver/pkg/quota/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/poolstate"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
)

// mostZones keeps a pool's zones within grow.Zones.
const mostZones = 32

// stillHolds says that the pool has seen a node, and still means such nodes.
func stillHolds(pool *v1alpha1.GPUNodePool) bool {
	seen := pool.Status.Seen
	return seen != nil && (pool.Spec.GPUs == nil || equality.Semantic.DeepEqual(seen.Declared, pool.Spec.GPUs)) &&
		labels.SelectorFromSet(pool.Spec.NodeSelector).Matches(labels.Set(seen.Labels))
}

// learn brings status.seen up to date.
func (s *round) learn(ctx context.Context, p *pool) error {
	if !stillHolds(p.GPUNodePool) {
		p.Status.Seen = nil
	}
	sample := p.sample()
	if sample == nil {
		return nil
	}
	// A new node may have taints that are about to go.
	proven := sample.holdsClaims || s.at.Sub(sample.CreationTimestamp.Time) > p.launchTimeout()
	state := fmt.Sprint(sample.UID, sample.ResourceVersion, proven, len(p.nodes), p.ResourceVersion)
	if s.learntAt[p.UID] == state && p.Status.Seen != nil {
		return nil
	}
	read, err := s.readNode(ctx, sample.Name)
	if read == nil || len(read.slices) == 0 || !poolstate.Whole(read.slices) {
		return err
	}
	last := p.Status.Seen
	if last == nil {
		last = &v1alpha1.SeenNode{}
	}
	seen := &v1alpha1.SeenNode{
		Name: sample.Name, Declared: p.Spec.GPUs, Taints: last.Taints, GPUs: supply.Learn(sample.gpus, read.slices),
		Allocatable: quotautil.SubtractWithNonNegativeResult(read.Status.Allocatable, read.requestsOf(isDaemon)),
	}
	seen.Labels, seen.Zones = p.commonLabels(), p.seenZones(last.Zones)
	if proven {
		seen.Taints = lastingTaints(read.Spec.Taints)
	}
	// What is put on a node later, as for maintenance, will not be on the next.
	if s.provenBy[p.UID] == sample.UID {
		seen.Taints = slices.DeleteFunc(slices.Clone(seen.Taints), func(t corev1.Taint) bool { return !slices.Contains(last.Taints, t) })
	} else if proven {
		s.provenBy[p.UID] = sample.UID
	}
	p.Status.Seen, s.learntAt[p.UID] = seen, state
	return nil
}

// sample is the newest node of those with the most GPUs, since one may have lost some.
func (p *pool) sample() (sample *node) {
	for _, n := range p.nodes {
		if n.offers && n.DeletionTimestamp == nil && (sample == nil || len(n.gpus) >= len(sample.gpus)) {
			sample = n
		}
	}
	return sample
}

func isDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

func (p *pool) commonLabels() (common labels.Set) {
	for _, n := range p.nodes {
		if n.offers && common == nil {
			common = maps.Clone(n.Labels)
		}
		maps.DeleteFunc(common, func(key, value string) bool { return n.offers && n.Labels[key] != value })
	}
	maps.DeleteFunc(common, func(key, _ string) bool {
		_, selected := p.Spec.NodeSelector[key]
		return !selected && (isZoneKey(key) || slices.Contains([]string{corev1.LabelHostname, v1alpha1.InUseLabel, v1alpha1.InServiceLabel}, key))
	})
	return common
}

// isZoneKey also knows the labels that the clouds' storage drivers copy the zone to.
func isZoneKey(key string) bool { return strings.HasSuffix(key, "/zone") }

func (p *pool) seenZones(earlier []string) []string {
	zones := slices.Clone(earlier)
	for _, n := range p.nodes {
		if zone := n.Labels[corev1.LabelTopologyZone]; zone != "" && !slices.Contains(zones, zone) && len(zones) < mostZones {
			zones = append(zones, zone)
		}
	}
	return zones
}

func lastingTaints(taints []corev1.Taint) (lasting []corev1.Taint) {
	for _, taint := range taints {
		domain, _, _ := strings.Cut(taint.Key, "/")
		passing := slices.Contains([]string{"node.kubernetes.io", "node.cloudprovider.kubernetes.io", "karpenter.sh"}, domain) ||
			strings.HasSuffix(domain, "ClusterAutoscaler") || strings.HasSuffix(domain, "cluster-autoscaler.kubernetes.io")
		if !passing && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			lasting = append(lasting, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	return lasting
}
