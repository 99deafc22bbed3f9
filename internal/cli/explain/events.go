package explain

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

// eventLog is those of a namespace's Events that have some field.
type eventLog struct {
	events    []*corev1.Event
	forbidden bool
}

// lastWarning returns the latest that matches in an object's namespace, or nil.
func (cl *Cluster) lastWarning(ctx context.Context, result *Result, matches func(*corev1.Event) bool) (*corev1.Event, error) {
	return cl.lastEvent(ctx, result, "type="+corev1.EventTypeWarning, matches)
}

// lastEvent is lastWarning for the Events of any field selector.
func (cl *Cluster) lastEvent(ctx context.Context, result *Result, selector string, matches func(*corev1.Event) bool) (last *corev1.Event, _ error) {
	key := result.Namespace + "/" + selector
	log := cl.events[key]
	if log == nil {
		if log = (&eventLog{forbidden: true}); cl.client != nil {
			options := metav1.ListOptions{FieldSelector: selector}
			err := snapshot.Each(ctx, cl.client.CoreV1().Events(result.Namespace).List, options, func(e *corev1.Event) { log.events = append(log.events, e) })
			if log.forbidden = apierrors.IsForbidden(err); err != nil && !log.forbidden {
				return nil, err
			}
		}
		cl.events[key] = log
	}
	if log.forbidden {
		result.addUnchecked("its Events, which could not be read")
	}
	for _, event := range log.events {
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
