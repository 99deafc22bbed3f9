package consolidation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// verdict is what a move would come to if its step ended now.
type verdict struct {
	outcome v1alpha1.MoveOutcome
	message string
	// final says that waiting would change nothing, and refused that the scheduler has found no node.
	final, refused bool
}

// minReady is how long a replacement must stay ready. One without a probe is
// ready from its start until it crashes.
func (m *Mover) minReady() time.Duration { return min(m.Interval, time.Minute) }

func (m *Mover) serves(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded ||
		podstate.Ready(pod) && time.Since(podstate.Condition(pod, corev1.PodReady).LastTransitionTime.Time) >= m.minReady()
}

// follow says whether a step still waits for its replacements, and lifts the
// fences as soon as they have done their work. A step that is still in progress
// and does not wait is due for its next turn.
func (m *Mover) follow(ctx context.Context, status *v1alpha1.GPUConsolidationStatus) (waiting bool, err error) {
	step := status.InProgress
	if step == nil {
		return false, m.liftFences(ctx)
	}
	lift := func() error {
		err := m.liftFences(ctx)
		if err == nil {
			step.Fenced = ""
		}
		return err
	}
	late := time.Now().After(step.BoundBy.Time)
	overdue := time.Now().After(step.ReadyBy.Time)
	if overdue {
		dropWaiting(status)
	}
	seen, err := m.readProgress(ctx, status)
	if err != nil && late && len(waitingOf(status)) == 0 {
		return true, errors.Join(err, lift())
	} else if err != nil {
		return true, err
	}
	// The next plan would count the room of a pod that still ends as taken.
	busy, refused, failed := false, false, false
	verdicts := map[types.UID]verdict{}
	for _, move := range inProgressOf(status) {
		v, err := m.judge(ctx, move, seen)
		if err != nil && !late {
			return true, err
		}
		verdicts[move.PodUID], refused = v, refused || v.refused
		failed = failed || v.outcome.Failed() && (v.final || late && move.To == "")
		busy = busy || seen.leaving.Has(move.PodUID) || move.To == "" && !v.final
		waiting = waiting || !v.final && !overdue
	}
	if failed || refused {
		dropWaiting(status)
	}
	// A replacement that the scheduler refused may need the fenced devices.
	if len(waitingOf(status)) == 0 && (late || !busy || refused) {
		if err := lift(); err != nil {
			return true, err
		}
	}
	if waiting || busy && !late {
		return true, nil
	}
	conclude(ctx, status, func(move *v1alpha1.RecentMove) verdict { return verdicts[move.PodUID] })
	return false, nil
}

// judge notes where the replacement is bound. With an error, the verdict is that none has come.
func (m *Mover) judge(ctx context.Context, move *v1alpha1.RecentMove, seen *progress) (verdict, error) {
	pod := seen.replacements[move.PodUID]
	if move.To = ""; pod == nil {
		w, err := m.workloadOf(ctx, move)
		if err == nil && w.wants <= seen.live[move.OwnerUID] {
			return verdict{outcome: v1alpha1.MoveAbandoned, message: "the workload wanted no replacement", final: true}, nil
		}
		return verdict{outcome: v1alpha1.MoveTimedOut, message: move.Owner + " made no replacement: see its Events"}, err
	}
	move.To = pod.Spec.NodeName
	switch scheduled := podstate.Condition(pod.Pod, corev1.PodScheduled); {
	case move.To == "":
		message := fmt.Sprintf("the replacement %s got no node: %.200s", pod.Name, scheduled.Message)
		refused := scheduled.Reason == corev1.PodReasonUnschedulable && time.Since(pod.CreationTimestamp.Time) >= podstate.PredecessorWait(pod.Pod)
		return verdict{outcome: v1alpha1.MoveTimedOut, message: message, refused: refused}, nil
	case !m.serves(pod.Pod):
		return verdict{outcome: v1alpha1.MoveNotReady, message: fmt.Sprintf("the replacement %s did not become ready on %s", pod.Name, move.To), final: crashes(pod.Pod)}, nil
	case !pod.asPlanned(move):
		return verdict{outcome: v1alpha1.MoveMissed, message: fmt.Sprintf("the replacement %s did not get its planned devices on %s", pod.Name, move.PlannedTo), final: true}, nil
	}
	return verdict{outcome: v1alpha1.MoveReplaced, final: true}, nil
}

func crashes(pod *corev1.Pod) bool {
	// One restart may be chance.
	return pod.Status.Phase == corev1.PodFailed ||
		slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses), func(c corev1.ContainerStatus) bool { return c.RestartCount > 1 })
}

func inProgressOf(status *v1alpha1.GPUConsolidationStatus) []*v1alpha1.RecentMove {
	return movesOf(status, v1alpha1.MoveInProgress)
}

func movesOf(status *v1alpha1.GPUConsolidationStatus, outcome v1alpha1.MoveOutcome) (moves []*v1alpha1.RecentMove) {
	for i := range status.RecentMoves {
		if move := &status.RecentMoves[i]; move.Outcome == outcome {
			moves = append(moves, move)
		}
	}
	return moves
}

// conclude ends the moves in progress, and their step unless others wait. It halts consolidation if a replacement did not start.
func conclude(ctx context.Context, status *v1alpha1.GPUConsolidationStatus, verdictOn func(*v1alpha1.RecentMove) verdict) {
	if len(waitingOf(status)) == 0 {
		status.InProgress = nil
	}
	for _, move := range inProgressOf(status) {
		v := verdictOn(move)
		move.Outcome, move.Message, move.Booking = v.outcome, v.message, nil
		outcomes.WithLabelValues(string(move.Outcome)).Inc()
		klog.FromContext(ctx).Info("A move has ended", "pod", move.Pod, "from", move.From, "to", move.To, "outcome", move.Outcome, "message", move.Message)
		if move.Outcome == v1alpha1.MoveNotReady || move.Outcome == v1alpha1.MoveTimedOut {
			status.Halted = move.DeepCopy()
		}
	}
}

// resume ends a halt once all pods of its workload are ready, as after a start that was merely slow.
func (m *Mover) resume(ctx context.Context, status *v1alpha1.GPUConsolidationStatus) error {
	move := status.Halted
	if move == nil {
		return nil
	}
	w, err := m.workloadOf(ctx, move)
	if err != nil {
		return err
	}
	serving := 0
	err = m.eachPodOf(ctx, []*v1alpha1.RecentMove{move}, func(pod *corev1.Pod) {
		if m.serves(pod) {
			serving++
		}
	})
	if err == nil && serving >= max(1, w.wants) {
		status.Halted = nil
	}
	return err
}
