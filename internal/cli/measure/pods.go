package measure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// outage is for how long a test outlasts an API server that does not answer.
	outage         = 2 * time.Minute
	maxReasonBytes = 400
	// quietStart is for how long a running server may be unready before the user hears of it.
	quietStart = 30 * time.Second
)

// errImage is the same at every size.
var errImage = errors.New("cannot get its image")

func (r *run) createPod(ctx context.Context, pod *corev1.Pod) error {
	err := create(ctx, r.client.CoreV1().Pods(pod.Namespace).Create, pod)
	if apierrors.IsForbidden(err) {
		// Admission refuses with this status too, and then no permission would help.
		return fmt.Errorf("the cluster refuses a pod of the test: %s", err.Error())
	}
	return err
}

type crashError struct{ role, how string }

func (e crashError) Error() string { return e.role + " crashed" + e.how }

// readError is a failure to look, which says nothing of the pod.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

// poll looks until it is done. A long test survives a short loss of the connection.
func poll(ctx context.Context, look func(context.Context) (bool, error)) error {
	answered := time.Now()
	return wait.PollUntilContextCancel(ctx, pollInterval, true, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, outage/4)
		defer cancel()
		done, err := look(ctx)
		if _, unread := errors.AsType[readError](err); !unread {
			answered = time.Now()
		} else if time.Since(answered) < outage && !apierrors.IsForbidden(err) {
			return false, nil
		}
		return done, err
	})
}

// livePod fails for a pod that has crashed or is going.
func (r *run) livePod(ctx context.Context, name, role string) (*corev1.Pod, error) {
	pod, err := r.client.CoreV1().Pods(r.scratch.namespace).Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err) || err == nil && pod.DeletionTimestamp != nil:
		return nil, shapeErrorf("%s was deleted or evicted; measure this size again", role)
	case err != nil:
		return nil, readError{err}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if end := c.State.Terminated; end != nil && end.ExitCode != 0 {
			return nil, shapeError{crashError{role, fmt.Sprintf(" (%s, exit code %d)%s", end.Reason, end.ExitCode, lastWords(end.Message))}}
		}
		if waiting := c.State.Waiting; waiting != nil && slices.Contains([]string{"ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"}, waiting.Reason) {
			return nil, fmt.Errorf("%s %w: %s", role, errImage, waiting.Message)
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return nil, shapeErrorf("%s failed (%s)%s", role, pod.Status.Reason, lastWords(pod.Status.Message))
	}
	return pod, nil
}

// lastWords prefers a line on memory to the end of a log, where Python has only the outermost exception.
func lastWords(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	line := lines[len(lines)-1]
	for _, earlier := range lines {
		if strings.Contains(strings.ToLower(earlier), "out of memory") {
			line = earlier
		}
	}
	if line == "" {
		return ""
	}
	return ": " + strings.ToValidUTF8(strings.TrimSpace(line[:min(len(line), maxReasonBytes)]), "")
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func (r *run) awaitStart(ctx context.Context, name, role string, started func(*corev1.Pod) bool) (pod *corev1.Pod, err error) {
	created := time.Now()
	pending, noted := created, false
	err = poll(ctx, func(ctx context.Context) (done bool, err error) {
		if pod, err = r.livePod(ctx, name, role); err != nil || started(pod) {
			return true, err
		}
		if pod.Spec.NodeName == "" {
			pending = time.Now()
		}
		switch {
		case pod.Status.Phase == corev1.PodSucceeded:
			return false, shapeErrorf("%s ended without serving", role)
		case pod.Spec.NodeName == "" && time.Since(created) > r.ScheduleTimeout:
			return false, shapeErrorf("%s got no node in %v; make room, or raise --schedule-timeout%s", role, r.ScheduleTimeout,
				lastWords(cmp.Or(conditionOf(pod, corev1.PodScheduled).Message, r.lastWarning(ctx, pod))))
		case time.Since(pending) > r.StartTimeout:
			return false, shapeErrorf("%s was not ready in %v; check --port, or raise --start-timeout%s", role, r.StartTimeout, lastWords(r.lastWarning(ctx, pod)))
		case !noted && slowToGetReady(pod):
			noted = true
			r.Observer.Note(fmt.Sprintf("Waiting up to %v, as %s runs and is not ready. Unless it is still loading, check --port%s", r.StartTimeout, role, lastWords(r.lastWarning(ctx, pod))))
		}
		return false, nil
	})
	return pod, err
}

func slowToGetReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return !c.Ready && c.State.Running != nil && time.Since(c.State.Running.StartedAt.Time) > quietStart
	})
}

// lastWarning is empty if the events cannot be read.
func (r *run) lastWarning(ctx context.Context, pod *corev1.Pod) string {
	selector := fields.Set{"involvedObject.name": pod.Name, "type": corev1.EventTypeWarning}
	events, err := r.client.CoreV1().Events(pod.Namespace).List(ctx, metav1.ListOptions{FieldSelector: selector.String()})
	if err != nil || len(events.Items) == 0 {
		return ""
	}
	return slices.MaxFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) }).Message
}
