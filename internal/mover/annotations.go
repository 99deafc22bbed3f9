package mover

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/podstate"
)

const (
	coldStartAnnotation = "kerf.dev/cold-start"
	// priceKey is an annotation or a label.
	priceKey = "kerf.dev/price"

	doNotDisrupt      = "karpenter.sh/do-not-disrupt"
	safeToEvict       = "cluster-autoscaler.kubernetes.io/safe-to-evict"
	scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
	preferNoEviction  = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
)

func word(value string) string { return strings.ToLower(strings.Join(strings.Fields(value), "")) }

// isSet takes any value but "false" as a yes, so that a slip protects.
func isSet(annotations map[string]string, key string) bool {
	value, present := annotations[key]
	return present && word(value) != "false"
}

func podIsProtected(pod *corev1.Pod) bool {
	safe, said := pod.Annotations[safeToEvict]
	_, preferred := pod.Annotations[preferNoEviction]
	return isSet(pod.Annotations, doNotDisrupt) || preferred || said && word(safe) != "true"
}

func nodeIsProtected(node *corev1.Node) bool {
	return isSet(node.Annotations, doNotDisrupt) || isSet(node.Annotations, scaleDownDisabled)
}

// coldStartOf is the annotation, or else the time from being scheduled to being ready.
func coldStartOf(pod *corev1.Pod) (time.Duration, error) {
	value, given := pod.Annotations[coldStartAnnotation]
	if !given {
		ready, scheduled := podstate.Condition(pod, corev1.PodReady), podstate.Condition(pod, corev1.PodScheduled)
		return max(0, ready.LastTransitionTime.Sub(cmp.Or(scheduled.LastTransitionTime, pod.CreationTimestamp).Time)), nil
	}
	coldStart, err := time.ParseDuration(word(value))
	if err != nil || coldStart < 0 {
		return 0, fmt.Errorf("%s is %.64q, so the pod is not moved: write a duration such as 90s or 5m", coldStartAnnotation, value)
	}
	return coldStart, nil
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
