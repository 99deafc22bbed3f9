package mover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/consolidate"
	"github.com/kerf-gpu/kerf/internal/eviction"
)

const (
	// refusalLasts is how long plans do without a pod whose eviction was refused.
	refusalLasts = 10 * time.Minute
	// quickRefusals are followed by a new plan at once. More suggest that all will be refused.
	quickRefusals = 3
)

// take records a step, fences its source and evicts, in that order, so that a
// restart at any point finds what it must clear up. It says whether to plan again.
func (m *Mover) take(ctx context.Context, r *record, s *survey, step consolidate.Step) (again bool, err error) {
	now := metav1.Now().Rfc3339Copy()
	var pods []*corev1.Pod
	var moves []v1alpha1.RecentMove
	for _, move := range step.Moves {
		pod := s.movable[move.Pod].stub()
		if err := m.evict(ctx, pod, client.DryRunAll); err != nil {
			return m.isRefused(pod.UID) && len(m.refused) <= quickRefusals, err
		}
		pods = append(pods, pod)
		moves = append(moves, v1alpha1.RecentMove{
			Pod: move.Pod, PodUID: pod.UID, OwnerUID: s.movable[move.Pod].owner, From: move.From, For: step.Pending, At: now, Outcome: v1alpha1.MoveInProgress,
		})
	}
	r.Status.InProgress = &v1alpha1.StepInProgress{ConsolidationStep: describeStep(step), StartedAt: now}
	r.Status.RecentMoves = history(r.Status.RecentMoves).with(moves, now.Time)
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
	time.Sleep(fenceLag)
	purpose := "empty node " + step.Fence.Node
	if step.Goal == consolidate.OpenPlacement {
		purpose = fmt.Sprintf("make room on node %s for a pending pod", step.Fence.Node)
	}
	for i, pod := range pods {
		if err := m.evict(ctx, pod); err != nil {
			return false, err
		}
		evictions.Inc()
		m.recorder.Eventf(pod, nil, corev1.EventTypeNormal, "Consolidated", "Evict", "Evicted to %s; node %s has room for the replacement", purpose, step.Moves[i].To)
	}
	return true, nil
}

// evict remembers a refusal, so that the next plan finds another way.
func (m *Mover) evict(ctx context.Context, pod *corev1.Pod, options ...client.SubResourceCreateOption) error {
	err := eviction.Evict(ctx, m.api, pod.DeepCopy(), options...)
	if errors.As(err, new(apierrors.APIStatus)) {
		m.refused[pod.UID] = time.Now()
	}
	return err
}

func (m *Mover) isRefused(pod types.UID) bool { return time.Since(m.refused[pod]) < refusalLasts }

// follow says whether a step still waits for its replacements. If none does, it lifts all fences.
func (m *Mover) follow(ctx context.Context, status *v1alpha1.GPUConsolidationStatus) (waiting bool, err error) {
	if step := status.InProgress; step != nil {
		waiting, err = m.findReplacements(ctx, status)
		if (waiting || err != nil) && time.Since(step.StartedAt.Time) < m.FenceTimeout {
			return true, err
		}
	}
	if err := m.liftFences(ctx); err != nil {
		return false, err
	}
	conclude(status, v1alpha1.MoveTimedOut)
	return false, nil
}

// findReplacements notes where they are bound, and forgets the moves that were
// never made. It also waits for the evicted pods to go, since the next plan
// would count their room as taken.
func (m *Mover) findReplacements(ctx context.Context, status *v1alpha1.GPUConsolidationStatus) (waiting bool, err error) {
	namespaces := sets.New[string]()
	for _, move := range status.InProgress.Moves {
		namespace, _, _ := cache.SplitMetaNamespaceKey(move.Pod)
		namespaces.Insert(namespace)
	}
	staying, leaving := sets.New[types.UID](), sets.New[types.UID]()
	arrivals := map[types.UID][]string{}
	for namespace := range namespaces {
		err := each(ctx, m.api, &corev1.PodList{}, func(pod *corev1.Pod) error {
			if pod.DeletionTimestamp != nil {
				leaving.Insert(pod.UID)
				return nil
			}
			staying.Insert(pod.UID)
			if owner := metav1.GetControllerOf(pod); owner != nil && pod.Spec.NodeName != "" && !pod.CreationTimestamp.Before(&status.InProgress.StartedAt) {
				arrivals[owner.UID] = append(arrivals[owner.UID], pod.Spec.NodeName)
			}
			return nil
		}, client.InNamespace(namespace))
		if err != nil {
			return true, err
		}
	}
	status.RecentMoves = slices.DeleteFunc(status.RecentMoves, func(move v1alpha1.RecentMove) bool {
		return move.Outcome == v1alpha1.MoveInProgress && staying.Has(move.PodUID)
	})
	for i := range status.RecentMoves {
		if move := &status.RecentMoves[i]; move.Outcome == v1alpha1.MoveInProgress {
			if nodes := arrivals[move.OwnerUID]; len(nodes) > 0 {
				move.To, arrivals[move.OwnerUID] = nodes[0], nodes[1:]
			}
			waiting = waiting || move.To == "" || leaving.Has(move.PodUID)
		}
	}
	return waiting, nil
}

// conclude ends the step in progress, if there is one.
func conclude(status *v1alpha1.GPUConsolidationStatus, unreplaced v1alpha1.MoveOutcome) {
	status.InProgress = nil
	for i := range status.RecentMoves {
		if move := &status.RecentMoves[i]; move.Outcome == v1alpha1.MoveInProgress {
			if move.Outcome = unreplaced; move.To != "" {
				move.Outcome = v1alpha1.MoveReplaced
			}
			outcomes.WithLabelValues(string(move.Outcome)).Inc()
		}
	}
}
