package consolidation

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func expect[T any](what string, got, want T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}

// TestConsolidation takes one cluster through each stage, with node-1 the cheapest and node-3 the dearest.
func TestConsolidation(t *testing.T) {
	s := start(t, "report", "H100-80GB:1", "H100-80GB:1", "H100-80GB:1")
	s.kubectl("annotate", "node", "node-1", "kerf.dev/price=1")
	s.kubectl("label", "node", "node-2", "kerf.dev/price=2.5")
	s.kubectl("annotate", "node", "node-3", "kerf.dev/price=9")
	s.deploy("anchor", "1g.10gb", "node-1", `karpenter.sh/do-not-disrupt: "true"`)
	s.deploy("fair", "1g.10gb", "node-2", "")
	s.deploy("dear", "1g.10gb", "node-3", "")
	s.await("the workloads run", func() error {
		return errors.Join(s.runs("anchor", "node-1"), s.runs("fair", "node-2"), s.runs("dear", "node-3"))
	})
	anchor := s.pod("anchor")
	s.welcome("fair", "node-1")
	s.welcome("dear", "node-1")
	s.welcome("anchor", "node-3")

	s.checkReport()
	s.checkBudget()
	s.checkRestart()
	s.checkOpening()
	s.checkTurningOff()
	testcheck.Must(t, expect("the annotated pod", s.pod("anchor").UID, anchor.UID))
}

// moves sums up the record.
func (s *site) moves() (moves []string) {
	for _, move := range s.status().RecentMoves {
		moves = append(moves, fmt.Sprintf("%s %s to %s", move.Outcome, move.From, move.To))
	}
	return moves
}

func (s *site) checkReport() {
	dear := s.pod("dear")
	s.await("the report has a plan, the dearer node first, and the idle claims", func() error {
		status := s.status()
		var steps []string
		for _, step := range status.Steps {
			steps = append(steps, step.Goal+" "+step.Node)
		}
		idle := slices.ContainsFunc(status.IdleClaims, func(c v1alpha1.IdleClaim) bool {
			return c.Name == *dear.Status.ResourceClaimStatuses[0].ResourceClaimName && c.Node == "node-3"
		})
		return errors.Join(
			expect("steps", steps, []string{"EmptyNode node-3", "EmptyNode node-2"}),
			expect("gain", status.Summary.GainGPUHours.MilliValue(), 2160+600),
			expect("unmovable pods", status.Unmovable, []v1alpha1.UnmovablePods{{Reason: "DoNotDisrupt", Count: 1, Examples: []string{"default/" + s.pod("anchor").Name}}}),
			expect("an idle claim is listed", idle, true),
			expect("the plan is in the metrics", strings.Contains(s.metrics(), `kerf_consolidation_planned_steps{goal="EmptyNode"} 2`), true),
		)
	})
	s.t.Log("\n" + s.kubectl("get", "gpuconsolidations"))
	// The exit status of can-i is its answer too.
	answer, _ := s.KubectlCommand(s.t.Context(), "auth", "can-i", "create", "devicetaintrules", "--as=system:serviceaccount:kerf-system:kerf-controller").Output()
	testcheck.Must(s.t, errors.Join(
		expect("may the controller fence", string(answer), "no\n"),
		expect("the dear pod", s.pod("dear").UID, dear.UID), expect("moves", s.moves(), nil), expect("fences", len(s.fences()), 0),
	))
}

func (s *site) checkBudget() {
	s.kubectl("create", "poddisruptionbudget", "dear", "--selector=app=dear", "--min-available=1")
	s.setMode("act")
	s.await("a budget forbids the best move, and the next best is made", func() error {
		var passedOver []string
		for _, step := range s.status().PassedOver {
			passedOver = append(passedOver, step.Node+" "+step.Reason+" "+step.Budget)
		}
		return errors.Join(
			expect("passed over", passedOver, []string{"node-3 DisruptionBudget default/dear"}),
			expect("moves", s.moves(), []string{"Replaced node-2 to node-1"}),
			s.runs("fair", "node-1"), s.runs("dear", "node-3"), expect("fences", len(s.fences()), 0),
		)
	})
}

func (s *site) checkRestart() {
	release := s.hold("dear")
	s.kubectl("delete", "poddisruptionbudget", "dear")
	s.await("without the budget, the dearest node is fenced and emptied", func() error {
		return errors.Join(expect("where the replacement is", s.pod("dear").Spec.NodeName, "node-1"), expect("fences", len(s.fences()), 1))
	})
	before := s.leader()
	s.kubectl("delete", "pod", "--namespace", cluster.Namespace, before, "--wait=false")
	// This one is ready by the time that it is needed.
	s.deploy("small", "1g.10gb", "node-2", "kerf.dev/cold-start: 10s")
	s.await("a new controller takes the step over", func() error {
		return errors.Join(
			expect("the leader is the old one", s.leader() == before, false),
			expect("it follows a step", strings.Contains(s.metrics(), "kerf_consolidation_steps_in_progress 1"), true),
			expect("fences", len(s.fences()), 1),
		)
	})
	release()
	s.await("it lifts the fence", func() error {
		return errors.Join(expect("fences", len(s.fences()), 0), s.runs("dear", "node-1"),
			expect("moves", s.moves(), []string{"Replaced node-2 to node-1", "Replaced node-3 to node-1"}))
	})
}

func (s *site) checkOpening() {
	s.await("a small pod has node-2", func() error { return s.runs("small", "node-2") })
	// Emptying a node that costs nothing is not worth a cold start.
	s.kubectl("annotate", "node", "node-2", "kerf.dev/price=0")
	s.welcome("small", "node-1")
	s.deploy("large", "7g.80gb", "node-2", "")
	s.deploy("last", "1g.10gb", "node-3", "")
	s.await("a placement is opened for a pending pod, which runs", func() error {
		return errors.Join(s.runs("large", "node-2"), s.runs("small", "node-1"), s.runs("last", "node-3"), expect("fences", len(s.fences()), 0))
	})
	status := s.status()
	testcheck.Must(s.t, expect("whom the move was for", status.RecentMoves[len(status.RecentMoves)-1].For, "default/"+s.pod("large").Name))
}

func (s *site) checkTurningOff() {
	s.hold("last")
	s.welcome("last", "node-1")
	s.await("one more step is under way", func() error {
		return errors.Join(expect("where the replacement is", s.pod("last").Spec.NodeName, "node-1"), expect("fences", len(s.fences()), 1))
	})
	s.setMode("off")
	s.await("turning it off lifts the fence", func() error {
		status := s.status()
		return errors.Join(expect("fences", len(s.fences()), 0), expect("mode", status.Mode, v1alpha1.ConsolidationOff), expect("the step", status.InProgress, nil))
	})
}
