package consolidation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/eviction"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const (
	// refusalLasts is how long plans do without a pod whose eviction or replacement was refused.
	refusalLasts = 10 * time.Minute
	// quickRefusals are followed by a new plan at once. More suggest that all will be refused.
	quickRefusals = 3
)

// refusal is why a pod that a plan would move stays for a while.
type refusal struct {
	at  time.Time
	why reason
	err error
}

// takeBest takes the first step whose replacements would all start.
func (m *Mover) takeBest(ctx context.Context, r *record, s *cluster, steps []consolidate.Step) (again bool, err error) {
	if s.noScheduler != nil {
		return false, s.noScheduler
	}
	for _, step := range steps {
		if starts, err := s.wouldStart(ctx, step); err != nil {
			return false, err
		} else if starts {
			return m.take(ctx, r, s, step)
		}
	}
	return len(m.refused) <= quickRefusals, ctx.Err()
}

// wouldStart previews the later steps too, so that none is begun in vain.
func (s *cluster) wouldStart(ctx context.Context, step consolidate.Step) (bool, error) {
	room, trial := map[string]*placement.Node{}, s.trialOf(step)
	for i, move := range slices.Concat(step.Moves, step.LaterMoves) {
		record := s.recordOf(step, move)
		replacement, err := s.preview(ctx, move, &record, room)
		if err == nil && i < len(step.Moves) {
			trial.Moves[i].Replacement, err = forFilters(replacement, mostReplacementBytes/len(step.Moves))
		}
		if err != nil {
			s.refuseReplacement(move.Pod, err)
			return false, nil
		}
	}
	refusal, err := s.review.confirm(ctx, trial.Moves)
	if refusal != nil {
		// The refused pod may be the pending one.
		blamed := refusal.Pod
		if s.movable[blamed] == nil {
			blamed = step.Moves[0].Pod
		}
		s.refuseReplacement(blamed, fmt.Errorf("the scheduler would refuse %s: %s", refusal.Pod, refusal.Message))
	}
	return refusal == nil && err == nil, err
}

func (s *cluster) refuseReplacement(pod string, why error) {
	s.refused[s.movable[pod].uid] = refusal{time.Now(), replacementRefused, fmt.Errorf("not moved, as its replacement might not start: %w", why)}
}

func (s *cluster) recordOf(step consolidate.Step, move consolidate.Move) v1alpha1.RecentMove {
	p := s.movable[move.Pod]
	booking := &v1alpha1.Booking{Devices: s.pools.Machine(move.To).Book(move.Picks), Priority: p.priority}
	for _, pick := range p.Picks {
		booking.Vacated = append(booking.Vacated, s.pools.Machine(move.From).DeviceNames(pick.GPU)[pick.Device])
	}
	return v1alpha1.RecentMove{
		Pod: move.Pod, PodUID: p.uid, OwnerUID: p.owner, Owner: p.ownerName, From: move.From, PlannedTo: move.To, Booking: booking,
		For: step.Pending, Outcome: v1alpha1.MoveWaiting,
	}
}

// take records a step, fences its source and evicts, in that order, so that a
// restart at any point finds what it must clear up. It says whether to plan again.
func (m *Mover) take(ctx context.Context, r *record, s *cluster, step consolidate.Step) (again bool, err error) {
	now := metav1.Now().Rfc3339Copy()
	var moves []v1alpha1.RecentMove
	var startUps time.Duration
	for _, move := range step.Moves {
		pod := s.movable[move.Pod].stub()
		if err := m.noteRefusal(pod.UID, eviction.DryRun(ctx, m.api, pod)); err != nil {
			return m.isRefused(pod.UID) && len(m.refused) <= quickRefusals, err
		}
		recorded := s.recordOf(step, move)
		recorded.At = now
		moves, startUps = append(moves, recorded), startUps+s.movable[move.Pod].startUp
	}
	r.Status.InProgress = &v1alpha1.StepInProgress{ConsolidationStep: describeStep(step), StartedAt: now, Fenced: step.Fence.Node}
	r.Status.RecentMoves = history(r.Status.RecentMoves).with(moves, now.Time)
	if step.Goal == consolidate.EmptyNode && len(step.LaterMoves) > 0 {
		r.Status.Emptying = step.Fence.Node
	}
	m.beginTurn(&r.Status, now, 2*startUps+m.minReady())
	if err := m.save(ctx, r); err != nil {
		return false, err
	}

	var devices []string
	for _, gpu := range step.Fence.GPUs {
		devices = append(devices, m.pools.Machine(step.Fence.Node).DeviceNames(gpu)...)
	}
	if err := m.fence(ctx, step.Fence.Node, devices); err != nil {
		_, undoErr := m.follow(ctx, &r.Status)
		return false, errors.Join(err, undoErr)
	}
	err = m.evictTurn(ctx, &r.Status)
	return err == nil, err
}

// evictTurn evicts the pods whose moves have just been saved as in progress.
func (m *Mover) evictTurn(ctx context.Context, status *v1alpha1.GPUConsolidationStatus) error {
	time.Sleep(fenceLag)
	step := status.InProgress
	purpose := "empty node " + step.Node
	switch {
	case strings.HasPrefix(step.For, gangPrefix):
		purpose = fmt.Sprintf("make room on node %s for a waiting gang", step.Node)
	case step.Goal == string(consolidate.OpenPlacement):
		purpose = fmt.Sprintf("make room on node %s for a pending pod", step.Node)
	case step.Frees != "":
		purpose = fmt.Sprintf("make room on node %s for the pods of node %s", step.Node, step.Frees)
	}
	for _, move := range inProgressOf(status) {
		stub := (&pod{key: podKey(move), uid: move.PodUID}).stub()
		cause := eviction.Cause{Reason: "Consolidated", Node: move.From, Message: fmt.Sprintf("Evicted to %s; the replacement has a place on node %s", purpose, move.PlannedTo)}
		if err := m.noteRefusal(stub.UID, eviction.Evict(ctx, m.api, stub, cause)); err != nil {
			return err
		}
		evictions.Inc()
		m.recorder.Eventf(stub, nil, corev1.EventTypeNormal, cause.Reason, "Evict", "%s", cause.Message)
	}
	return nil
}

// noteRefusal remembers that the API server refused an eviction, so that the next plan finds another way.
func (m *Mover) noteRefusal(pod types.UID, err error) error {
	if errors.As(err, new(apierrors.APIStatus)) {
		m.refused[pod] = refusal{time.Now(), evictionRefused, err}
	}
	return err
}

func (m *Mover) isRefused(pod types.UID) bool { return time.Since(m.refused[pod].at) < refusalLasts }
