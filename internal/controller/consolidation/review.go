package consolidation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

const (
	// reviewOwner is the ClusterRole that the chart has unless the mode is off. The GPUMoveReview goes with it.
	reviewOwner = "move-reviews"
	answerTime  = 30 * time.Second
	answerPoll  = 200 * time.Millisecond
)

// review is the GPUMoveReview, through which kerf-scheduler's filters are asked.
type review struct {
	v1alpha1.GPUMoveReview
	api   client.Client
	owner string
}

// readReview returns the last questions with their answers.
func (m *Mover) readReview(ctx context.Context) (*review, error) {
	r := &review{api: m.api, owner: m.Fullname.Of(reviewOwner)}
	r.Name, r.Spec.Interval.Duration = v1alpha1.ConsolidationName, m.Interval
	if err := m.api.Get(ctx, client.ObjectKeyFromObject(r), &r.GPUMoveReview); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read the GPUMoveReview: %w", err)
	}
	return r, r.awaitAnswer(ctx)
}

// ask returns once the status answers spec. It writes nothing if that was asked already.
func (r *review) ask(ctx context.Context, spec v1alpha1.GPUMoveReviewSpec) (err error) {
	if len(spec.Trials) == 0 {
		spec.Nodes = nil
	}
	if equality.Semantic.DeepEqual(r.Spec, spec) {
		return nil
	}
	r.Spec = spec
	if r.ResourceVersion == "" {
		err = r.create(ctx)
	} else {
		err = r.update(ctx)
	}
	if err != nil {
		return fmt.Errorf("write the GPUMoveReview: %w", err)
	}
	return r.awaitAnswer(ctx)
}

func (r *review) create(ctx context.Context) error {
	var role rbacv1.ClusterRole
	if err := r.api.Get(ctx, client.ObjectKey{Name: r.owner}, &role); err != nil {
		return err
	}
	r.OwnerReferences = ownedBy(&role)
	return r.api.Create(ctx, &r.GPUMoveReview)
}

// update does not mind that the scheduler has revised its answers since they were read.
func (r *review) update(ctx context.Context) error {
	spec := r.Spec
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if err := r.refresh(ctx); err != nil {
			return err
		}
		r.Spec = spec
		return r.api.Update(ctx, &r.GPUMoveReview)
	})
}

// refresh decodes into a new object, so that nothing of the last answer is left over.
func (r *review) refresh(ctx context.Context) error {
	var latest v1alpha1.GPUMoveReview
	err := r.api.Get(ctx, client.ObjectKeyFromObject(r), &latest)
	if err == nil {
		r.GPUMoveReview = latest
	}
	return err
}

func (r *review) awaitAnswer(ctx context.Context) error {
	asked := r.Generation
	if r.Status.ObservedGeneration == asked {
		return nil
	}
	err := wait.PollUntilContextTimeout(ctx, answerPoll, answerTime, false, func(ctx context.Context) (bool, error) {
		err := r.refresh(ctx)
		if err == nil && r.Generation != asked {
			err = errors.New("somebody else has changed it")
		}
		return r.Status.ObservedGeneration == asked, err
	})
	if err != nil {
		return fmt.Errorf("%s gave no answer in the GPUMoveReview (%w): check its log, and that it is as new as the controller", fleet.SchedulerName, err)
	}
	return nil
}

// refusalOf is the first that a trial has met, or nil.
func (r *review) refusalOf(trial v1alpha1.Trial) *v1alpha1.MoveRefusal {
	if i := slices.IndexFunc(r.Status.Refusals, func(refusal v1alpha1.MoveRefusal) bool { return refusal.Trial == trial.ID }); i >= 0 {
		return &r.Status.Refusals[i]
	}
	return nil
}

// confirm has moves tried anew, just before their pods are evicted. It leaves the plan's trials as they are.
func (r *review) confirm(ctx context.Context, moves []v1alpha1.TrialMove) (*v1alpha1.MoveRefusal, error) {
	trial := v1alpha1.Trial{ID: lastLookPrefix + string(uuid.NewUUID()), AskedAt: metav1.Now().Rfc3339Copy(), Moves: moves}
	spec := *r.Spec.DeepCopy()
	spec.Trials = append(slices.DeleteFunc(spec.Trials, isLastLook), trial)
	for _, move := range moves {
		if !slices.Contains(spec.Nodes, move.To) {
			spec.Nodes = append(spec.Nodes, move.To)
		}
	}
	if err := r.ask(ctx, spec); err != nil {
		return nil, err
	}
	return r.refusalOf(trial), nil
}

// lastLookPrefix starts the ID of a trial that confirm has asked for.
const lastLookPrefix = "evict-"

func isLastLook(trial v1alpha1.Trial) bool { return strings.HasPrefix(trial.ID, lastLookPrefix) }
