package consolidation

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/controllerrig"
	"github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

// moverPods counts the replicas of movers.
const moverPods = 17

func TestOrdinaryPods(t *testing.T) {
	m := startMadeUp(t)
	m.populate()
	controller := m.startController(v1alpha1.ConsolidationReport)
	m.await("without a scheduler, the report counts resources and says what it could not check", func() error {
		return errors.Join(m.stayersStay(true), expect("steps", m.status().Steps, nil), m.warns("set scheduler.enabled=true"))
	})

	m.create(decode[coordinationv1.Lease](t, `metadata: {namespace: kerf-system, name: kerf-scheduler}, spec: {holderIdentity: one, renewTime: "2120-01-01T00:00:00.000000Z"}`))
	m.await("with one, it plans to empty the node in several steps, and says why the others stay", func() error {
		status := m.status()
		var steps []string
		for _, step := range status.Steps {
			steps = append(steps, fmt.Sprint(step.Node, " ", len(step.Moves), "+", step.LaterMoves))
		}
		return errors.Join(m.stayersStay(false), expect("steps", steps, []string{fmt.Sprint("old 8+", moverPods-8)}), expect("partial", status.Partial, false))
	})
	m.checkStillness(controller)

	controller.Stop()
	m.startController(v1alpha1.ConsolidationAct)
	m.await("the node is emptied", func() error {
		status := m.status()
		if i := slices.IndexFunc(status.RecentMoves, func(move v1alpha1.RecentMove) bool { return move.Outcome.Failed() }); i >= 0 {
			t.Fatalf("a move failed: %+v", status.RecentMoves[i])
		}
		return errors.Join(expect("moves", len(status.RecentMoves), moverPods), expect("the step", status.InProgress, nil), expect("emptying", status.Emptying, ""))
	})
	nodes := m.nodesOf()
	for _, mover := range movers {
		elsewhere := func(node string) bool { return !slices.Contains(strings.Fields(mover.endsOn), node) }
		if got := nodes[mover.name]; len(got) != int(max(1, mover.replicas)) || slices.ContainsFunc(got, elsewhere) {
			t.Errorf("%s runs on %q, and should on some of: %s", mover.name, got, mover.endsOn)
		}
	}
	for _, move := range m.status().RecentMoves {
		must(t, expect(move.Pod, fmt.Sprint(move.Outcome, " from ", move.From), "Replaced from old"))
	}
	must(t, expect("fences", len(m.fences()), 0))
	m.checkGang()
}

// populate starts each workload at home. Then it cordons the homes of the stayers, and welcomes everybody elsewhere.
func (m *madeUp) populate() {
	const plain, special = "ephemeral-storage: 100Gi", "ephemeral-storage: 1Ti, hugepages-2Mi: 4Gi, rdma/hca_shared_devices_a: 8"
	small, large := schedulerrig.Discover(m.t, "H100-80GB:1"), schedulerrig.Discover(m.t, "H100-80GB:4")
	m.addNode(large, "old", "a", special)
	m.addNode(large, "crowded", "a", plain)
	m.addNode(large, "near", "a", plain)
	m.addNode(large, "far", "b", special)
	m.kubectl("create", "--filename=e2e/consolidation/testdata/ordinary.yaml")
	var moving, staying []workload
	for _, mover := range movers {
		mover.home = "old"
		moving = append(moving, mover.workload)
	}
	for _, stayer := range stayers {
		stayer.home = stayer.name
		staying = append(staying, stayer.workload)
		m.addNode(small, stayer.name, "c", special)
	}
	want := map[string][]string{}
	for _, w := range slices.Concat(neighbours, moving, staying) {
		m.welcomeAll(w.home, w)
		m.deploy(w)
		want[w.name] = slices.Repeat([]string{w.home}, int(max(1, w.replicas)))
	}
	m.await("all run at home", func() error { return expect("nodes", m.nodesOf(), want) })
	m.kubectl("cordon", "--selector="+byZone+"=c")
	m.welcomeAll("crowded", slices.Concat(moving, staying)...)
	m.welcomeAll("near", moving...)
	m.welcomeAll("far", moving...)
}

func (m *madeUp) startController(mode v1alpha1.ConsolidationMode) *controllerrig.Controller {
	return m.controllers.StartController(m.t, string(mode), "--consolidation="+string(mode), "--consolidation-interval=1s", "--consolidation-moves-per-hour=100")
}

// stayersStay checks each stayer's reason. The status names only the first three of the unmovable, so it counts those.
func (m *madeUp) stayersStay(unasked bool) error {
	status, got, want := m.status(), map[string]int32{}, map[string]int32{"DoNotDisrupt": 5}
	for _, pods := range status.Unmovable {
		got[pods.Reason] = pods.Count
	}
	var errs []error
	for _, stayer := range stayers {
		why := stayer.why
		if unasked {
			why = stayer.unasked
		}
		if !strings.Contains(why, " ") {
			want[why] += max(1, stayer.replicas)
			continue
		}
		var stuck v1alpha1.StuckPod
		if i := slices.IndexFunc(status.Stuck, func(s v1alpha1.StuckPod) bool { return s.Node == stayer.name }); i >= 0 {
			stuck = status.Stuck[i]
		}
		if said := stuck.Reason + " " + stuck.Message; !regexp.MustCompile(why).MatchString(said) {
			errs = append(errs, fmt.Errorf("%s: got %q, want %q", stayer.name, said, why))
		}
	}
	if unasked {
		// All but vllm, kserve, meshed, chart, huge-pages and rdma.
		want["Unchecked"] += moverPods - 7
	}
	return errors.Join(append(errs, expect("unmovable pods", got, want))...)
}

func (m *madeUp) checkStillness(controller *controllerrig.Controller) {
	rounds := func(count int) {
		until := controller.Rounds() + count
		m.await("rounds pass", func() error { return expect("enough rounds", controller.Rounds() >= until, true) })
	}
	writes := func() [2]int {
		return [2]int{int(controller.Writes()), m.scheduler.Count("rest_client_requests_total", `method="PUT"`)}
	}
	rounds(1)
	before := writes()
	rounds(3)
	must(m.t, expect("the writes of the controller and the scheduler", writes(), before))
}
