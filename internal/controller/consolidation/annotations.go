package consolidation

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

const (
	coldStartAnnotation = "kerf.dev/cold-start"
	// priceKey is an annotation or a label.
	priceKey = "kerf.dev/price"

	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
	safeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	safeVolumes       = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	preferNoEviction  = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
)

// normalized drops spaces and case from the value of an annotation.
func normalized(value string) string { return strings.ToLower(strings.Join(strings.Fields(value), "")) }

// isSet takes any value but "false" as a yes, so that a typing mistake still protects.
func isSet(annotations map[string]string, key string) bool {
	value, present := annotations[key]
	return present && normalized(value) != "false"
}

func podIsProtected(pod *corev1.Pod) bool {
	safe, said := pod.Annotations[safeToEvict]
	_, preferred := pod.Annotations[preferNoEviction]
	return isSet(pod.Annotations, doNotDisrupt) || preferred || said && normalized(safe) != "true"
}

// keepsLocalData follows Cluster Autoscaler's drain rules: a hostPath or an
// emptyDir on disk holds a pod, unless the pod or that volume is marked as safe.
func keepsLocalData(pod *corev1.Pod) bool {
	safe := strings.FieldsFunc(normalized(pod.Annotations[safeVolumes]), func(r rune) bool { return r == ',' })
	return normalized(pod.Annotations[safeToEvict]) != "true" && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return (v.HostPath != nil || v.EmptyDir != nil && v.EmptyDir.Medium != corev1.StorageMediumMemory) && !slices.Contains(safe, v.Name)
	})
}

// nodeIsProtected overlooks the scale-down-disabled that Kerf itself puts on a node with claims.
func nodeIsProtected(node *corev1.Node) bool {
	_, byKerf := node.Annotations[fleet.HoldsClaimsAnnotation]
	return isSet(node.Annotations, doNotDisrupt) || isSet(node.Annotations, scaleDownDisabled) && !byKerf
}

// coldStartOf is the annotation, or else the time from being scheduled to being ready.
func coldStartOf(pod *corev1.Pod) (time.Duration, error) {
	value, given := pod.Annotations[coldStartAnnotation]
	if !given {
		ready, scheduled := podstate.Condition(pod, corev1.PodReady), podstate.Condition(pod, corev1.PodScheduled)
		return max(0, ready.LastTransitionTime.Sub(cmp.Or(scheduled.LastTransitionTime, pod.CreationTimestamp).Time)), nil
	}
	coldStart, err := time.ParseDuration(normalized(value))
	if err != nil || coldStart < 0 {
		return 0, fmt.Errorf("%s is %.64q, so the pod is not moved: write a duration such as 90s or 5m", coldStartAnnotation, value)
	}
	return coldStart, nil
}

// lostWork is how long a Job's pod has run, in whole minutes and never none.
func lostWork(pod *corev1.Pod, now time.Time) time.Duration {
	if owner := metav1.GetControllerOf(pod); owner == nil || owner.Kind != "Job" {
		return 0
	}
	return max(0, now.Sub(ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp).Time)).Truncate(time.Minute) + time.Minute
}

// priceOf is zero for a node without a price.
func priceOf(node *corev1.Node) (float64, error) {
	// A node that costs nothing must not look like one without a price.
	const least, most = 1e-9, 1e15
	value := cmp.Or(node.Annotations[priceKey], node.Labels[priceKey])
	if value == "" {
		return 0, nil
	}
	price, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
	if err != nil || math.IsNaN(price) || price < 0 || price > most {
		return 0, fmt.Errorf("%s is %.64q, so the node has the mean price: write a plain number such as 12.50", priceKey, value)
	}
	return max(price, least), nil
}
