package packing

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

const runtimeAnnotation = "kerf.dev/expected-runtime"

// noDeadline is the latest start of a pod without a deadline.
var noDeadline = time.Unix(1<<40, 0)

// latestStart is the last moment at which the pod can start and be on time. The earlier that
// is, the less slack the pod has.
func latestStart(pod *corev1.Pod) (time.Time, error) {
	deadlineText, has := pod.Annotations[fleet.DeadlineAnnotation]
	if !has {
		return noDeadline, nil
	}
	// RFC 3339 allows a space and lower case, which Go does not.
	deadline, err := time.Parse(time.RFC3339, strings.Replace(strings.ToUpper(strings.TrimSpace(deadlineText)), " ", "T", 1))
	if err != nil {
		return noDeadline, fmt.Errorf("%s is %.64q: write a time with its zone, such as 2027-01-31T17:00:00Z", fleet.DeadlineAnnotation, deadlineText)
	}
	runtime, err := runtimeOf(pod)
	if err != nil {
		return noDeadline, err
	}
	return deadline.Add(-runtime), nil
}

func runtimeOf(pod *corev1.Pod) (time.Duration, error) {
	runtimeText := pod.Annotations[runtimeAnnotation]
	runtime, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(runtimeText, " ", "")))
	if err != nil || runtime < 0 {
		return 0, fmt.Errorf("%s is %.64q: write a duration, such as 1h30m", runtimeAnnotation, runtimeText)
	}
	return runtime, nil
}

// urgencyOf is the latest start by which the queue sorts a pod. So that a date in the past
// cannot jump the queue, it is never before the pod's creation, and a deadline that had passed
// by then is ignored.
func urgencyOf(pod *corev1.Pod) time.Time {
	start, _ := latestStart(pod)
	created := pod.CreationTimestamp.Time
	if !start.Before(created) {
		return start
	}
	if runtime, _ := runtimeOf(pod); start.Add(runtime).Before(created) {
		return noDeadline
	}
	return created
}

func sameDeadlineText(a, b *corev1.Pod) bool {
	return a.Annotations[fleet.DeadlineAnnotation] == b.Annotations[fleet.DeadlineAnnotation] &&
		a.Annotations[runtimeAnnotation] == b.Annotations[runtimeAnnotation]
}
