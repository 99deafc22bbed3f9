package status

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// closingTaints close a node for a time. Any other may mark a pool, whose pods tolerate it.
var closingTaints = map[string]string{
	corev1.TaintNodeDiskPressure:       "disk pressure",
	corev1.TaintNodePIDPressure:        "PID pressure",
	corev1.TaintNodeNetworkUnavailable: "no network",
	corev1.TaintNodeOutOfService:       "out of service",
	"ToBeDeletedByClusterAutoscaler":   "being removed",
	"karpenter.sh/disrupted":           "being removed",
}

// schedulingObstacles say why the scheduler sends no pod to a node that may well work.
func schedulingObstacles(node *corev1.Node) (found []string) {
	if node == nil {
		return nil
	}
	if node.Spec.Unschedulable {
		found = append(found, "cordoned")
	}
	for _, taint := range node.Spec.Taints {
		if reason, closes := closingTaints[taint.Key]; closes && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			found = append(found, reason)
		}
	}
	return slices.Compact(found)
}

// outage says why a node can prepare no claim, or is empty.
func (b builder) outage(name string) string {
	reported, hasGPUNode := b.Reported[name]
	switch {
	case b.Nodes != nil && b.Nodes[name] == nil:
		return "node gone"
	case b.Nodes != nil && !podstate.NodeReady(b.Nodes[name]):
		return "node not ready"
	// A node that has no GPUNode may be served by another driver's plugin.
	case hasGPUNode && b.Usage.Running != nil && !b.Usage.Running.Has(name):
		return "plugin down"
	// While one GPU waits for its plan, the others are served.
	case meta.IsStatusConditionFalse(reported.Conditions, v1alpha1.NodeReady) && !meta.IsStatusConditionFalse(reported.Conditions, v1alpha1.NodePlanned):
		return "plugin not ready"
	}
	return ""
}

// noticesOf passes on what a plugin in trouble says, whatever its reason, unless a GPU's problems say it.
func noticesOf(reported v1alpha1.GPUNodeStatus, gpus []GPUSummary) (notices []string) {
	add := func(message string) {
		says := func(problem string) bool { return strings.HasSuffix(message, problem) }
		if message != "" && !slices.Contains(notices, message) && !slices.ContainsFunc(gpus, func(g GPUSummary) bool { return slices.ContainsFunc(g.Problems, says) }) {
			notices = append(notices, message)
		}
	}
	if meta.IsStatusConditionFalse(reported.Conditions, v1alpha1.NodeHealthy) {
		for _, notice := range reported.Notices {
			if notice.Reason != unreadableReason {
				add(notice.Message)
			}
		}
	}
	if meta.IsStatusConditionFalse(reported.Conditions, v1alpha1.NodeReady) {
		add(meta.FindStatusCondition(reported.Conditions, v1alpha1.NodeReady).Message)
	}
	return notices
}
