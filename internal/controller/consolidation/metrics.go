package consolidation

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const prefix = "kerf_consolidation_"

var (
	factory = promauto.With(metrics.Registry)

	nodesInUse   = gauge("nodes_in_use", "Nodes with a claim on some GPU.")
	plannedSteps = gauge("planned_steps", "Steps of the plan.", "goal")
	plannedMoves = gauge("planned_moves", "Evictions that the plan needs.")
	plannedGain  = gauge("planned_gain_gpu_seconds", "GPU time that the plan wins in an hour, before its cold starts.")
	passedOver   = gauge("passed_over_steps", "Steps in the status that a rule forbade.", "reason")
	unmovable    = gauge("unmovable_pods", "GPU pods that must stay.", "reason")
	idleClaims   = gauge("idle_claims", "Claims that are held and have done no work for the set time.")
	silentNodes  = gauge("nodes_without_usage", "Nodes in use whose plugin gave no usage report.")
	inProgress   = gauge("steps_in_progress", "Steps whose replacements are not ready yet.")
	halted       = gauge("halted", "1 while no move is made, because a workload was not ready after one.")

	evictions = factory.NewCounter(prometheus.CounterOpts{Name: prefix + "evictions_total", Help: "Pods evicted."})
	outcomes  = factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + "moves_total", Help: "Moves that have ended."}, []string{"outcome"})
	rounds    = factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + "rounds_total", Help: "Plans, and looks at a step in progress."}, []string{"result"})
)

// gauge has no series until it is set, so a replica that does not lead exports none.
func gauge(name, help string, labels ...string) *prometheus.GaugeVec {
	return factory.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
}

func countRound(err error) {
	result := "success"
	if err != nil {
		result = "error"
	}
	rounds.WithLabelValues(result).Inc()
}

func export(status *v1alpha1.GPUConsolidationStatus) {
	if status.Mode == v1alpha1.ConsolidationOff {
		return
	}
	summary := &status.Summary
	nodesInUse.WithLabelValues().Set(float64(summary.NodesInUse))
	plannedSteps.WithLabelValues(string(consolidate.EmptyNode)).Set(float64(summary.NodesToEmpty))
	plannedSteps.WithLabelValues(string(consolidate.OpenPlacement)).Set(float64(summary.PlacementsToOpen))
	plannedMoves.WithLabelValues().Set(float64(summary.Moves))
	plannedGain.WithLabelValues().Set(summary.GainGPUHours.AsApproximateFloat64() * time.Hour.Seconds())
	idleClaims.WithLabelValues().Set(float64(summary.IdleClaims))
	setFlag(inProgress, status.InProgress != nil)
	setFlag(halted, status.Halted != nil)
	passedOver.Reset()
	for _, step := range status.PassedOver {
		passedOver.WithLabelValues(step.Reason).Inc()
	}
	unmovable.Reset()
	for _, pods := range status.Unmovable {
		unmovable.WithLabelValues(pods.Reason).Set(float64(pods.Count))
	}
}

func setFlag(flag *prometheus.GaugeVec, on bool) {
	value := 0.0
	if on {
		value = 1
	}
	flag.WithLabelValues().Set(value)
}
