// Package consolidation moves pods so that GPUs and nodes become free. The leader of
// kerf-controller runs it.
//
// Each round reads the cluster, has package consolidate make a plan that
// kerf-scheduler's filters approve (plan.go), and writes the plan to the
// GPUConsolidation. In act mode it then takes the best step:
//
//  1. It creates the replacements as dry runs, to see that they would start,
//     and has the filters judge those.
//  2. It records the moves, with the devices that kerf-scheduler keeps for them.
//  3. It fences the devices to be freed, with DeviceTaintRules.
//  4. It evicts in turns: one pod of each workload, and the next once that
//     pod's replacement is ready.
//
// All that must outlive a restart is in the GPUConsolidation.
package consolidation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/fetch"
)

const (
	// followInterval is the time between looks at a step in progress.
	followInterval = 2 * time.Second
	// roundTimeout keeps a request that hangs from ending all rounds.
	roundTimeout = 10 * time.Minute
)

// Mover makes the rounds. It runs on the leader only.
type Mover struct {
	Options
	// namespace is Kerf's.
	driver, namespace string
	// api has no cache: a stale view could move a pod twice.
	api      client.Client
	recorder events.EventRecorder
	pools    *pools
	idle     *idleness
	refused  map[types.UID]refusal
	// observed has the cold start that each pod had when it was first seen ready.
	observed map[types.UID]time.Duration
}

// Add gives the manager a Mover. Without usage, no claim is reported as idle.
func Add(mgr manager.Manager, driver, namespace string, options Options, usage *fetch.Client) error {
	api, err := client.New(mgr.GetConfig(), client.Options{Scheme: mgr.GetScheme(), Mapper: mgr.GetRESTMapper(), HTTPClient: mgr.GetHTTPClient()})
	if err != nil {
		return err
	}
	m := &Mover{
		Options: options, driver: driver, namespace: namespace, api: api, recorder: mgr.GetEventRecorder("kerf-controller"),
		pools: newPools(api, driver), refused: map[types.UID]refusal{},
	}
	if usage != nil && options.IdleAfter > 0 {
		m.idle = &idleness{usage: usage, after: options.IdleAfter}
	}
	return mgr.Add(m)
}

// Start makes rounds until ctx ends.
func (m *Mover) Start(ctx context.Context) error {
	for {
		pause, err := m.round(ctx)
		if ctx.Err() != nil {
			return nil
		}
		countRound(err)
		if err != nil {
			klog.FromContext(ctx).Error(err, "Consolidation failed, and will try again")
		} else if m.Mode == v1alpha1.ConsolidationOff {
			return nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

// record is the GPUConsolidation, and its status as the API server has it.
type record struct {
	v1alpha1.GPUConsolidation
	saved *v1alpha1.GPUConsolidationStatus
}

func (m *Mover) round(ctx context.Context) (pause time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, roundTimeout)
	defer cancel()
	r := &record{}
	r.Name = v1alpha1.ConsolidationName
	if err := m.api.Get(ctx, client.ObjectKeyFromObject(r), &r.GPUConsolidation); client.IgnoreNotFound(err) != nil {
		return m.Interval, err
	}
	r.saved = r.Status.DeepCopy()
	r.Status.Mode = m.Mode
	again, err := m.advance(ctx, r)
	if r.Status.Error = ""; err != nil {
		r.Status.Error = fmt.Sprintf("%.1000s", err)
	}
	export(&r.Status)
	if pause = m.Interval; again || r.Status.InProgress != nil {
		pause = min(pause, followInterval)
	}
	return pause, errors.Join(err, m.save(ctx, r))
}

// advance goes on with the step in progress or, if there is none, makes a plan and acts on it.
// It says whether to plan again soon.
func (m *Mover) advance(ctx context.Context, r *record) (again bool, err error) {
	status := &r.Status
	if m.Mode != v1alpha1.ConsolidationAct {
		// Outside act mode the chart removes the fences' owner, so the garbage collector lifts them.
		dropWaiting(status)
		conclude(ctx, status, func(*v1alpha1.RecentMove) verdict {
			return verdict{outcome: v1alpha1.MoveAbandoned, message: "the mode changed"}
		})
	} else if waiting, err := m.follow(ctx, status); waiting || err != nil {
		return false, err
	} else if status.InProgress != nil {
		return false, m.nextTurn(ctx, r)
	} else if err := m.resume(ctx, status); err != nil {
		return false, err
	}
	if m.Mode == v1alpha1.ConsolidationOff {
		*status = v1alpha1.GPUConsolidationStatus{Mode: m.Mode, RecentMoves: status.RecentMoves, Halted: status.Halted}
		return false, nil
	}
	s, err := m.readCluster(ctx, status)
	if err != nil {
		return false, err
	}
	if len(s.nodes) > 0 {
		status.RecentMoves = history(status.RecentMoves).withoutExpired(s.owners, s.now)
	}
	plan, settled, err := s.makePlan(ctx)
	if err != nil {
		return false, err
	}
	if !s.stillEmptying(plan) {
		status.Emptying = ""
	}
	describe(status, s, plan)
	r.stampPlan(s.now, m.Interval)
	if m.Mode == v1alpha1.ConsolidationAct && status.Halted == nil && len(plan.Steps) > 0 {
		again, err = m.takeBest(ctx, r, s, plan.Steps)
	}
	// This comes last, so that a slow plugin does not age the plan.
	status.IdleClaims, status.Summary.IdleClaims = m.idle.claims(ctx, s.claims, status.IdleClaims)
	r.stampPlan(s.now, m.Interval)
	return again || !settled, err
}

// save fails if anyone else has written since the round began, as a second leader would have.
func (m *Mover) save(ctx context.Context, r *record) (err error) {
	switch {
	case equality.Semantic.DeepEqual(r.saved, &r.Status):
		return nil
	case r.ResourceVersion == "":
		err = m.api.Create(ctx, &r.GPUConsolidation)
	default:
		err = m.api.Update(ctx, &r.GPUConsolidation)
	}
	if err != nil {
		return fmt.Errorf("write the GPUConsolidation: %w", err)
	}
	r.saved = r.Status.DeepCopy()
	return nil
}
