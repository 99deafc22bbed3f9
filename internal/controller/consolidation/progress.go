package consolidation

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// progress has the pods of the workloads that a step moves, as they are now.
type progress struct {
	leaving sets.Set[types.UID]
	// live counts each owner's pods, and replacements are by the evicted pod.
	live         map[types.UID]int
	replacements map[types.UID]*replacementPod
}

// replacementPod is a pod that was made after the step began.
type replacementPod struct {
	*corev1.Pod
	devices sets.Set[string]
}

func (a *replacementPod) asPlanned(move *v1alpha1.RecentMove) bool {
	if move.Booking == nil {
		return true
	}
	booked := sets.New[string]()
	for _, device := range move.Booking.Devices {
		booked.Insert(device.Name)
	}
	return a.Spec.NodeName == move.PlannedTo && booked.IsSuperset(a.devices)
}

func ownerOf(pod *corev1.Pod) types.UID {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		return owner.UID
	}
	return ""
}

func (m *Mover) eachPodOf(ctx context.Context, moves []*v1alpha1.RecentMove, visit func(*corev1.Pod)) error {
	namespaces, owners := sets.New[string](), sets.New[types.UID]()
	for _, move := range moves {
		namespaces.Insert(podKey(move).Namespace)
		owners.Insert(move.OwnerUID)
	}
	for namespace := range namespaces {
		err := paging.Each(ctx, m.api, &corev1.PodList{}, func(pod *corev1.Pod) error {
			if owners.Has(ownerOf(pod)) {
				visit(pod)
			}
			return nil
		}, client.InNamespace(namespace))
		if err != nil {
			return err
		}
	}
	return nil
}

// readProgress matches moves with their replacements, and drops the moves whose pod was never evicted.
func (m *Mover) readProgress(ctx context.Context, status *v1alpha1.GPUConsolidationStatus) (*progress, error) {
	seen := &progress{leaving: sets.New[types.UID](), live: map[types.UID]int{}, replacements: map[types.UID]*replacementPod{}}
	staying := sets.New[types.UID]()
	var candidates []*replacementPod
	err := m.eachPodOf(ctx, inProgressOf(status), func(pod *corev1.Pod) {
		if pod.DeletionTimestamp != nil {
			seen.leaving.Insert(pod.UID)
			return
		}
		if staying.Insert(pod.UID); !podstate.Ended(pod) {
			seen.live[ownerOf(pod)]++
		}
		if !pod.CreationTimestamp.Before(&status.InProgress.StartedAt) {
			candidates = append(candidates, &replacementPod{Pod: pod.DeepCopy()})
		}
	})
	if err != nil {
		return nil, err
	}
	for _, a := range candidates {
		if a.devices, err = m.devicesOf(ctx, a.Pod); err != nil {
			return nil, err
		}
	}
	recorded := len(status.RecentMoves)
	status.RecentMoves = slices.DeleteFunc(status.RecentMoves, func(move v1alpha1.RecentMove) bool {
		return move.Outcome == v1alpha1.MoveInProgress && staying.Has(move.PodUID)
	})
	// The step cannot reach its goal any more, and its fence may never have stood.
	if len(status.RecentMoves) < recorded {
		dropWaiting(status)
	}
	// A workload's pods are alike, so each goes with the move whose place it has, if any.
	slices.SortStableFunc(candidates, func(a, b *replacementPod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, exactly := range []bool{true, false} {
		for _, move := range inProgressOf(status) {
			i := slices.IndexFunc(candidates, func(a *replacementPod) bool {
				return ownerOf(a.Pod) == move.OwnerUID && !a.CreationTimestamp.Before(&move.At) && (!exactly || a.asPlanned(move))
			})
			if i >= 0 && seen.replacements[move.PodUID] == nil {
				seen.replacements[move.PodUID] = candidates[i]
				candidates = slices.Delete(candidates, i, i+1)
			}
		}
	}
	return seen, nil
}

func (m *Mover) devicesOf(ctx context.Context, pod *corev1.Pod) (sets.Set[string], error) {
	devices := sets.New[string]()
	claimNames, _ := podstate.ClaimNames(pod)
	for _, name := range claimNames {
		var object resourceapi.ResourceClaim
		if err := m.api.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: name}, &object); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		for _, result := range fleet.HeldOf(m.driver, &object) {
			devices.Insert(result.Device)
		}
	}
	return devices, nil
}
