package consolidation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const (
	// mostPlans is how often one round plans, each time knowing what the scheduler has refused.
	mostPlans = 6
	// mostKeptMoves and mostNewMoves bound the GPUMoveReview, and the scheduler's work.
	mostKeptMoves, mostNewMoves = 600, 400
	// keepTrialsFor is how long a refused trial is kept while pods come and go. A refusal may be due
	// to the trial's other moves, which a plan for the changed cluster would no longer make.
	keepTrialsFor = 10 * time.Minute
)

// barred is where the scheduler's filters would not have a pod.
type barred struct {
	// nodes has the indexes that the refusals use.
	nodes    map[string]int
	refusals map[string][]*v1alpha1.MoveRefusal
	// forGangs has the moves of the trials that are for a gang, by their ID.
	forGangs map[string][]v1alpha1.TrialMove
}

func barredBy(r *review, trials []v1alpha1.Trial, members sets.Set[string]) barred {
	b := barred{nodes: map[string]int{}, refusals: map[string][]*v1alpha1.MoveRefusal{}, forGangs: map[string][]v1alpha1.TrialMove{}}
	for _, trial := range trials {
		if slices.ContainsFunc(trial.Moves, func(move v1alpha1.TrialMove) bool { return members.Has(move.Pod) }) {
			b.forGangs[trial.ID] = trial.Moves
		}
	}
	for i, name := range r.Spec.Nodes {
		b.nodes[name] = i
	}
	for _, refusal := range r.Status.Refusals {
		if slices.ContainsFunc(trials, func(t v1alpha1.Trial) bool { return t.ID == refusal.Trial }) {
			b.refusals[refusal.Pod] = append(b.refusals[refusal.Pod], &refusal)
		}
	}
	return b
}

func (b barred) bars(pod, node string) bool {
	i, asked := b.nodes[node]
	return asked && slices.ContainsFunc(b.refusals[pod], func(r *v1alpha1.MoveRefusal) bool { return r.Refuses(i) })
}

// barsAfter leaves out a refusal that may be due to a move for a gang that is no longer planned. Such moves come off
// several nodes, and so are often of replicas that must be apart.
func (b barred) barsAfter(pod, node string, earlier []consolidate.Move) bool {
	i, asked := b.nodes[node]
	return asked && slices.ContainsFunc(b.refusals[pod], func(r *v1alpha1.MoveRefusal) bool {
		for _, tried := range b.forGangs[r.Trial] {
			if tried.Pod == pod {
				break
			}
			if tried.To == node && !slices.ContainsFunc(earlier, func(move consolidate.Move) bool { return move.Pod == tried.Pod && move.To == node }) {
				return false
			}
		}
		return r.Refuses(i)
	})
}

// makePlan plans until the scheduler approves every step. The steps that it has refused stay in the
// GPUMoveReview, where it keeps their answers current, so a still cluster costs one plan and no write.
// If the plan is not settled, the next would get further.
func (s *cluster) makePlan(ctx context.Context) (plan consolidate.Plan, settled bool, err error) {
	if s.noScheduler != nil {
		return consolidate.Make(s.snapshot), true, nil
	}
	if s.review, err = s.readReview(ctx); err != nil {
		return plan, false, err
	}
	s.snapshot.Admits = func(pod, node string, earlier []consolidate.Move) bool {
		return !s.barred.barsAfter(pod, node, earlier) && (!s.reviewIsFull || !s.movable[pod].needsFilters)
	}
	for range mostPlans {
		kept := s.keptTrials()
		s.barred = barredBy(s.review, kept, s.askedMembers)
		plan = consolidate.Make(s.snapshot)
		if settled, err = s.approve(ctx, &plan, kept); settled || err != nil || s.reviewIsFull {
			break
		}
	}
	if s.reviewIsFull {
		s.warn("the scheduler", errors.New("it has refused too many steps to remember, so pods with rules that only it can judge are left out for now"))
	}
	plan.Partial = plan.Partial || !settled || s.reviewIsFull
	return plan, settled || s.reviewIsFull, err
}

// keptTrials are the refused ones that still bear on the plan.
func (s *cluster) keptTrials() (kept []v1alpha1.Trial) {
	moves := 0
	for _, trial := range s.review.Spec.Trials {
		outdated := s.now.Sub(trial.AskedAt.Time) > keepTrialsFor && s.newestHolder.After(trial.AskedAt.Time)
		gone := slices.ContainsFunc(trial.Moves, func(move v1alpha1.TrialMove) bool { return s.movable[move.Pod] == nil && !s.waiting.Has(move.Pod) })
		if moves < mostKeptMoves && !outdated && !gone && !isLastLook(trial) && s.review.refusalOf(trial) != nil {
			kept, moves = append(kept, trial), moves+len(trial.Moves)
		}
	}
	s.reviewIsFull = moves >= mostKeptMoves
	return kept
}

// approve asks about a plan's steps, and removes those that were refused or too many to ask about. It says whether none was refused.
func (s *cluster) approve(ctx context.Context, plan *consolidate.Plan, kept []v1alpha1.Trial) (bool, error) {
	spec := v1alpha1.GPUMoveReviewSpec{Trials: kept}
	spec.Interval.Duration = s.Interval
	spec.Nodes = slices.DeleteFunc(slices.Sorted(maps.Keys(s.nodes)), func(name string) bool { return s.nodes[name].Closed })
	steps := slices.Clone(plan.Steps)
	for _, passed := range plan.PassedOver {
		steps = append(steps, passed.Step)
	}
	asked, moves := map[string]bool{}, 0
	for _, step := range steps {
		if moves >= mostNewMoves {
			plan.Partial = true
			break
		}
		trial := s.trialOf(step)
		same := func(other v1alpha1.Trial) bool { return other.ID == trial.ID }
		// One that was refused and not kept is outdated, and starts afresh.
		if i := slices.IndexFunc(s.review.Spec.Trials, same); i >= 0 && (s.reviewIsFull || s.review.refusalOf(trial) == nil) {
			trial = s.review.Spec.Trials[i]
		}
		if asked[trial.ID] = true; !slices.ContainsFunc(spec.Trials, same) {
			spec.Trials, moves = append(spec.Trials, trial), moves+len(trial.Moves)
		}
	}
	if err := s.review.ask(ctx, spec); err != nil {
		return false, err
	}
	approved := true
	fails := func(step consolidate.Step) bool {
		trial := s.trialOf(step)
		refused := s.review.refusalOf(trial) != nil
		approved = approved && !refused
		return refused || !asked[trial.ID]
	}
	plan.Steps = slices.DeleteFunc(plan.Steps, fails)
	plan.PassedOver = slices.DeleteFunc(plan.PassedOver, func(passed consolidate.PassedOver) bool { return fails(passed.Step) })
	return approved, nil
}
