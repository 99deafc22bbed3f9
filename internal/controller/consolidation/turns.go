package consolidation

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// workloadName is the same for the ReplicaSets of one Deployment, whose names differ in a last hash.
func workloadName(move *v1alpha1.RecentMove) string {
	name := move.Owner
	if hash := strings.LastIndex(name, "-"); hash >= 0 && strings.HasPrefix(name, "ReplicaSet/") {
		name = name[:hash]
	}
	return podKey(move).Namespace + "/" + name
}

// beginTurn puts one waiting move of each workload in progress, with time-outs of its own.
func (m *Mover) beginTurn(status *v1alpha1.GPUConsolidationStatus, now metav1.Time, toStart time.Duration) {
	moving := sets.New[string]()
	for _, move := range waitingOf(status) {
		if name := workloadName(move); !moving.Has(name) {
			moving.Insert(name)
			move.Outcome, move.At = v1alpha1.MoveInProgress, now
		}
	}
	step := status.InProgress
	step.BoundBy = metav1.NewTime(now.Add(m.FenceTimeout)).Rfc3339Copy()
	step.ReadyBy = metav1.NewTime(step.BoundBy.Add(toStart)).Rfc3339Copy()
	slices.SortStableFunc(status.RecentMoves, func(a, b v1alpha1.RecentMove) int { return a.At.Compare(b.At.Time) })
}

// nextTurn goes on with a step whose replacements so far are ready. Minutes may
// have passed since the plan, so it first looks at what may have changed.
func (m *Mover) nextTurn(ctx context.Context, r *record) error {
	status, step := &r.Status, r.Status.InProgress
	var fences resourceapi.DeviceTaintRuleList
	if err := m.api.List(ctx, &fences, client.HasLabels{fenceKey}); err != nil {
		return err
	}
	var node corev1.Node
	if err := m.api.Get(ctx, client.ObjectKey{Name: step.Node}, &node); client.IgnoreNotFound(err) != nil {
		return err
	}
	stop, allReady := len(fences.Items) == 0 || nodeIsProtected(&node), true
	waiting, present := waitingOf(status), sets.New[types.UID]()
	now := metav1.Now().Rfc3339Copy()
	err := m.eachPodOf(ctx, waiting, func(pod *corev1.Pod) {
		// Times are in whole seconds, and no pod that is here already may pass for the next replacement.
		if !pod.CreationTimestamp.Before(&now) {
			now = metav1.NewTime(pod.CreationTimestamp.Add(time.Second))
		}
		if pod.DeletionTimestamp != nil || podstate.Ended(pod) {
			return
		}
		present.Insert(pod.UID)
		waits := slices.ContainsFunc(waiting, func(move *v1alpha1.RecentMove) bool { return move.PodUID == pod.UID })
		stop = stop || waits && podIsProtected(pod)
		if waits || !pod.CreationTimestamp.Before(&step.StartedAt) {
			allReady = allReady && podstate.Ready(pod)
		}
	})
	if err != nil {
		return err
	}
	status.RecentMoves = slices.DeleteFunc(status.RecentMoves, func(move v1alpha1.RecentMove) bool {
		return isWaiting(move) && (stop || !present.Has(move.PodUID))
	})
	if len(waitingOf(status)) == 0 {
		status.InProgress = nil
		return m.liftFences(ctx)
	}
	// If a waiting pod has gone by itself, wait a round for its replacement to show.
	if !allReady || len(waitingOf(status)) < len(waiting) {
		return nil
	}
	if fit, err := m.stillFit(ctx, waitingOf(status)); err != nil {
		return err
	} else if !fit {
		dropWaiting(status)
		status.InProgress = nil
		return m.liftFences(ctx)
	}
	m.beginTurn(status, now, step.ReadyBy.Sub(step.BoundBy.Time))
	if err := m.save(ctx, r); err != nil {
		return err
	}
	return m.evictTurn(ctx, status)
}

// stillFit asks the scheduler again, since a booking keeps only the devices.
func (m *Mover) stillFit(ctx context.Context, waiting []*v1alpha1.RecentMove) (bool, error) {
	if err := m.checkScheduler(ctx); err != nil {
		return false, err
	}
	r, err := m.readReview(ctx)
	if err != nil {
		return false, err
	}
	refusal, err := r.confirm(ctx, inTurns(waiting, 0))
	if refusal != nil {
		klog.FromContext(ctx).Info("A step ends early, as the scheduler would now refuse a replacement", "pod", refusal.Pod, "reason", refusal.Message)
	}
	return refusal == nil, err
}

func isWaiting(move v1alpha1.RecentMove) bool { return move.Outcome == v1alpha1.MoveWaiting }

func waitingOf(status *v1alpha1.GPUConsolidationStatus) []*v1alpha1.RecentMove {
	return movesOf(status, v1alpha1.MoveWaiting)
}

// dropWaiting leaves the pods that have not been evicted where they are.
func dropWaiting(status *v1alpha1.GPUConsolidationStatus) {
	status.RecentMoves = slices.DeleteFunc(status.RecentMoves, isWaiting)
}
