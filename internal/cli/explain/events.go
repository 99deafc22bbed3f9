package explain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

// eventLog is a namespace's warnings.
type eventLog struct {
	warnings  []*corev1.Event
	forbidden bool
}

// lastWarning returns the latest that matches in an object's namespace, or nil.
func (cl *Cluster) lastWarning(ctx context.Context, result *Result, matches func(*corev1.Event) bool) (last *corev1.Event, _ error) {
	log := cl.events[result.Namespace]
	if log == nil {
		if log = (&eventLog{forbidden: true}); cl.client != nil {
			options := metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning}
			err := snapshot.Each(ctx, cl.client.CoreV1().Events(result.Namespace).List, options, func(e *corev1.Event) { log.warnings = append(log.warnings, e) })
			if log.forbidden = apierrors.IsForbidden(err); err != nil && !log.forbidden {
				return nil, err
			}
		}
		cl.events[result.Namespace] = log
	}
	if log.forbidden {
		result.addUnchecked("its Events, which could not be read")
	}
	for _, event := range log.warnings {
		if matches(event) && (last == nil || !lastSeen(event).Before(lastSeen(last))) {
			last = event
		}
	}
	return last, nil
}

// lastSeen reads the Events of both APIs.
func lastSeen(e *corev1.Event) time.Time {
	switch {
	case e.Series != nil:
		return e.Series.LastObservedTime.Time
	case !e.LastTimestamp.IsZero():
		return e.LastTimestamp.Time
	}
	return e.EventTime.Time
}
