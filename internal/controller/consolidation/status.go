package consolidation

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const resumeCommand = `kubectl patch gpuconsolidation cluster --type=merge --patch='{"status": {"halted": null}}'`

// restampAfter keeps an unchanged cluster from costing a write in each round.
const restampAfter = 10 * time.Minute

// stampPlan notes when the plan was made, if the status is to be written anyway or its date is old.
func (r *record) stampPlan(planned time.Time, interval time.Duration) {
	status := &r.Status
	status.Interval.Duration = interval
	if planned.Sub(status.PlannedAt.Time) >= restampAfter || !equality.Semantic.DeepEqual(r.saved, status) {
		status.PlannedAt = metav1.NewTime(planned).Rfc3339Copy()
		status.StaleAt = metav1.NewTime(status.PlannedAt.Add(restampAfter + 2*interval + time.Minute)).Rfc3339Copy()
	}
}

// describe puts a plan in the status.
func describe(status *v1alpha1.GPUConsolidationStatus, s *cluster, plan consolidate.Plan) {
	s.warnOfGangs(plan.Unopened)
	status.Steps, status.PassedOver, status.Unmovable = nil, nil, nil
	status.Partial, status.Warnings, status.Stuck = plan.Partial, s.warnings, s.describeStuck(plan.Stuck)
	if move := status.Halted; move != nil {
		halt := fmt.Sprintf("no more moves are made, since after that of %s %s. They go on when the workload is ready, or after: %s", move.Pod, move.Message, resumeCommand)
		status.Warnings = append([]string{halt}, s.warnings[:min(len(s.warnings), mostWarnings-1)]...)
	}
	summary := v1alpha1.ConsolidationSummary{NodesInUse: int32(s.claims.nodes().Len()), IdleClaims: status.Summary.IdleClaims}
	for _, step := range plan.Steps {
		described := describeStep(step)
		status.Steps = append(status.Steps, described)
		summary.Moves += int32(len(step.Moves) + len(step.LaterMoves) + len(step.FreeingMoves))
		summary.GainGPUHours.Add(described.GainGPUHours)
		if step.Goal != consolidate.OpenPlacement {
			summary.NodesToEmpty++
		} else {
			summary.PlacementsToOpen++
		}
	}
	status.Summary = summary
	for _, passed := range plan.PassedOver {
		status.PassedOver = append(status.PassedOver, v1alpha1.PassedOverStep{ConsolidationStep: describeStep(passed.Step), Reason: string(passed.Reason), Budget: passed.Budget})
	}
	for _, why := range slices.Sorted(maps.Keys(s.unmovable)) {
		status.Unmovable = append(status.Unmovable, *s.unmovable[why])
	}
}

func describeStep(step consolidate.Step) v1alpha1.ConsolidationStep {
	described := v1alpha1.ConsolidationStep{
		Goal: string(step.Goal), Node: step.Fence.Node, For: step.Pending, Frees: step.Frees, LaterMoves: int32(len(step.LaterMoves)),
		GainGPUHours: quantity(step.Gain), CostGPUHours: quantity(step.Cost),
	}
	for _, move := range step.Moves {
		described.Moves = append(described.Moves, v1alpha1.PlannedMove{Pod: move.Pod, To: move.To})
	}
	return described
}

func quantity(gpuHours float64) resource.Quantity {
	return *resource.NewMilliQuantity(int64(math.Round(gpuHours*1000)), resource.DecimalSI)
}

// nodes are those on which some claim holds a device.
func (c claims) nodes() sets.Set[string] {
	nodes := sets.New[string]()
	for _, known := range c {
		for _, result := range known.held {
			nodes.Insert(result.Pool)
		}
	}
	return nodes
}
