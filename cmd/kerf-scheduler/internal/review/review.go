// Package review answers the GPUMoveReview, in which the controller asks whether the replacements
// of pods would pass the scheduler's filters. Devices are not its concern: the plan books those.
//
// It has its own instances of the filters, and its own snapshot of the informers' nodes and pods, so it
// shares no state with the scheduling cycle. Any replica answers, and the first answer stands.
package review

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/incluster"
)

const (
	resource = "gpumovereviews"
	// restFactor is how many times as long as a full check took the next one waits, at least.
	restFactor = 20
)

// reviewer keeps the status of the GPUMoveReview true.
type reviewer struct {
	api     rest.Interface
	filters *filters
	// known has the refusals of each trial that was made for nodes since the last full check.
	known map[string][]v1alpha1.MoveRefusal
	nodes []string
}

// Start answers until ctx ends. It must be called before the handle's informers start.
func Start(ctx context.Context, handle fwk.Handle) error {
	api, err := incluster.KerfClient(handle.KubeConfig())
	if err != nil {
		return err
	}
	filters, err := newFilters(ctx, handle)
	if err != nil {
		return fmt.Errorf("set up the filters: %w", err)
	}
	go (&reviewer{api: api, filters: filters}).run(ctx)
	return nil
}

func (r *reviewer) run(ctx context.Context) {
	var latest atomic.Pointer[v1alpha1.GPUMoveReview]
	changed := make(chan struct{}, 1)
	go incluster.Follow(ctx, r.api, resource, v1alpha1.ConsolidationName, func(review *v1alpha1.GPUMoveReview) {
		latest.Store(review)
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	var recheck <-chan time.Time
	for {
		due := false
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-recheck:
			due, recheck, r.known = true, nil, nil
		}
		review := latest.Load()
		if review == nil {
			continue
		}
		began := time.Now()
		if due || review.Status.ObservedGeneration != review.Generation {
			// A conflict is a newer question, or the other replica's answer.
			if err := r.answer(ctx, review); err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Could not answer the GPUMoveReview, and will try again")
			}
		}
		if recheck == nil {
			recheck = time.After(max(time.Second, review.Spec.Interval.Duration, restFactor*time.Since(began)))
		}
	}
}

// answer writes nothing if the status is right already.
func (r *reviewer) answer(ctx context.Context, review *v1alpha1.GPUMoveReview) error {
	refusals, err := r.refusals(ctx, &review.Spec)
	status := v1alpha1.GPUMoveReviewStatus{ObservedGeneration: review.Generation, Refusals: refusals}
	if err != nil || equality.Semantic.DeepEqual(status, review.Status) {
		return err
	}
	answered := *review
	answered.Status = status
	return r.api.Put().Resource(resource).Name(review.Name).SubResource("status").Body(&answered).Do(ctx).Error()
}

// refusals makes only the trials that are new.
func (r *reviewer) refusals(ctx context.Context, spec *v1alpha1.GPUMoveReviewSpec) (all []v1alpha1.MoveRefusal, err error) {
	r.carryOver(spec)
	defer r.filters.unload()
	for _, trial := range spec.Trials {
		refusals, known := r.known[trial.ID]
		if !known {
			if refusals, err = r.filters.try(ctx, trial, spec.Nodes); err != nil {
				return nil, err
			}
			r.known[trial.ID] = refusals
		}
		all = append(all, refusals...)
	}
	return all, nil
}

// carryOver keeps what is known of the spec's trials, with the indexes of its nodes. A node that is new counts
// as refusing nothing until the next full check, so a trial that sends a pod there is made again.
func (r *reviewer) carryOver(spec *v1alpha1.GPUMoveReviewSpec) {
	indexBefore := map[string]int{}
	for i, name := range r.nodes {
		indexBefore[name] = i
	}
	toNewNode := func(move v1alpha1.TrialMove) bool {
		_, known := indexBefore[move.To]
		return !known && slices.Contains(spec.Nodes, move.To)
	}
	kept := map[string][]v1alpha1.MoveRefusal{}
	for _, trial := range spec.Trials {
		refusals, known := r.known[trial.ID]
		if !known || slices.ContainsFunc(trial.Moves, toNewNode) {
			continue
		}
		kept[trial.ID] = nil
		for _, before := range refusals {
			refusal := before
			refusal.Nodes = []byte{}
			for i, name := range spec.Nodes {
				if was, known := indexBefore[name]; known && before.Refuses(was) {
					refusal.AddNode(i)
				}
			}
			kept[trial.ID] = append(kept[trial.ID], refusal)
		}
	}
	r.known, r.nodes = kept, spec.Nodes
}
