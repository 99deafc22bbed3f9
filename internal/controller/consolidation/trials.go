package consolidation

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

// mostReplacementBytes is what the previewed pods of one step may add to the GPUMoveReview.
const mostReplacementBytes = 400 << 10

// trialOf has all that a step is meant to bring about: its later steps, and the place of its pending pod or gang.
func (s *cluster) trialOf(step consolidate.Step) v1alpha1.Trial {
	var moves []v1alpha1.TrialMove
	later := slices.Concat(step.LaterMoves, step.FreeingMoves)
	for _, part := range slices.Concat([][]consolidate.Move{step.Moves}, s.inSteps(later)) {
		var records []*v1alpha1.RecentMove
		for _, move := range part {
			records = append(records, &v1alpha1.RecentMove{Pod: move.Pod, Owner: s.movable[move.Pod].ownerName, PlannedTo: move.To})
		}
		moves = append(moves, inTurns(records, turnAfter(moves))...)
	}
	seats, last := step.Seats, turnAfter(moves)
	if len(seats) == 0 && step.Pending != "" {
		seats = []consolidate.Seat{{Pod: step.Pending, Node: step.Fence.Node}}
	}
	for _, seat := range seats {
		// A large gang is asked about in part.
		if len(step.Seats) == 0 || s.askedMembers.Has(seat.Pod) {
			moves = append(moves, v1alpha1.TrialMove{PlannedMove: v1alpha1.PlannedMove{Pod: seat.Pod, To: seat.Node}, Turn: last})
		}
	}
	id := sha256.New()
	for _, move := range moves {
		fmt.Fprintln(id, move.Pod, move.To, move.Turn)
	}
	return v1alpha1.Trial{ID: fmt.Sprintf("%.10x", id.Sum(nil)), AskedAt: metav1.NewTime(s.now).Rfc3339Copy(), Moves: moves}
}

// inSteps divides later moves as further plans will.
func (s *cluster) inSteps(moves []consolidate.Move) (steps [][]consolidate.Move) {
	for i, move := range moves {
		if i == 0 || move.From != moves[i-1].From || len(steps[len(steps)-1]) == s.snapshot.MovesPerStep {
			steps = append(steps, nil)
		}
		steps[len(steps)-1] = append(steps[len(steps)-1], move)
	}
	return steps
}

// inTurns gives a step's moves the turns that beginTurn will.
func inTurns(records []*v1alpha1.RecentMove, first int32) (moves []v1alpha1.TrialMove) {
	earlier := map[string]int32{}
	for _, record := range records {
		name := workloadName(record)
		moves = append(moves, v1alpha1.TrialMove{PlannedMove: v1alpha1.PlannedMove{Pod: record.Pod, To: record.PlannedTo}, Turn: first + earlier[name]})
		earlier[name]++
	}
	return moves
}

func turnAfter(moves []v1alpha1.TrialMove) (next int32) {
	for _, move := range moves {
		next = max(next, move.Turn+1)
	}
	return next
}

// forFilters leaves out the program of a pod, whose arguments and environment may hold secrets.
func forFilters(pod *corev1.Pod, mostBytes int) (*runtime.RawExtension, error) {
	kept := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: *pod.Spec.DeepCopy()}
	for _, containers := range [][]corev1.Container{kept.Spec.InitContainers, kept.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{
				Name: c.Name, Ports: c.Ports, Resources: c.Resources, RestartPolicy: c.RestartPolicy, RestartPolicyRules: c.RestartPolicyRules, SecurityContext: c.SecurityContext,
			}
		}
	}
	kept.Spec.Volumes = slices.DeleteFunc(kept.Spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim == nil })
	raw, err := json.Marshal(&kept)
	if len(raw) > mostBytes {
		return nil, fmt.Errorf("its scheduling rules take %d bytes, and the scheduler can be asked about %d", len(raw), mostBytes)
	}
	return &runtime.RawExtension{Raw: raw}, err
}
