package consolidation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

func TestATrialHasTheTurnsOfAllSteps(t *testing.T) {
	s := &cluster{movable: map[string]*pod{}, snapshot: consolidate.Snapshot{MovesPerStep: 3}}
	moves := func(names ...string) (moves []consolidate.Move) {
		for _, name := range names {
			s.movable[name] = &pod{ownerName: "StatefulSet/" + name[:1]}
			moves = append(moves, consolidate.Move{Pod: name})
		}
		return moves
	}
	var got []string
	for _, move := range s.trialOf(consolidate.Step{Moves: moves("a1", "a2", "b1"), LaterMoves: moves("b2", "c1", "d1", "e1"), Pending: "p"}).Moves {
		got = append(got, fmt.Sprint(move.Pod, "@", move.Turn))
	}
	if got, want := strings.Join(got, " "), "a1@0 a2@1 b1@0 b2@2 c1@2 d1@2 e1@3 p@4"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestWhichTrialsAreKept(t *testing.T) {
	now := time.Now()
	s := &cluster{now: now, newestHolder: now.Add(-time.Hour), movable: map[string]*pod{"here": {}}, review: &review{}}
	add := func(id, pod string, age time.Duration, moves int, refused bool) {
		trial := v1alpha1.Trial{ID: id, AskedAt: metav1.NewTime(now.Add(-age)), Moves: make([]v1alpha1.TrialMove, moves)}
		for i := range trial.Moves {
			trial.Moves[i].Pod = pod
		}
		if s.review.Spec.Trials = append(s.review.Spec.Trials, trial); refused {
			s.review.Status.Refusals = append(s.review.Status.Refusals, v1alpha1.MoveRefusal{Trial: id})
		}
	}
	add("refused", "here", 0, 1, true)
	add("approved", "here", 0, 1, false)
	add("its pod has gone", "gone", 0, 1, true)
	add(lastLookPrefix+"1", "here", 0, 1, true)
	add("old, in a still cluster", "here", 30*time.Minute, 1, true)
	add("older than the newest pod", "here", 2*time.Hour, 1, true)
	add("the last that fits", "here", 0, mostKeptMoves, true)
	add("one too many", "here", 0, 1, true)
	var got []string
	for _, trial := range s.keptTrials() {
		got = append(got, trial.ID)
	}
	if diff := cmp.Diff([]string{"refused", "old, in a still cluster", "the last that fits"}, got); diff != "" || !s.reviewIsFull {
		t.Errorf("full is %v, and (-want +got):\n%s", s.reviewIsFull, diff)
	}
}

func TestSilenceIsNoApproval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		scheme := runtime.NewScheme()
		must(t, v1alpha1.AddToScheme(scheme))
		unanswered := read[v1alpha1.GPUMoveReview](t, `metadata: {name: cluster, generation: 2}, status: {observedGeneration: 1}`)
		s := &cluster{Mover: &Mover{api: fake.NewClientBuilder().WithScheme(scheme).WithObjects(unanswered).Build()}}
		if _, _, err := s.makePlan(t.Context()); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheSchedulerIsSentNoProgram(t *testing.T) {
	pod := read[corev1.Pod](t, `metadata: {annotations: {a: secret}}, spec: {
	  containers: [{args: [secret], env: [{value: secret}], ports: [{hostPort: 8002}]}], initContainers: [{command: [secret]}]}`)
	sent, err := forFilters(pod, 1000)
	must(t, err)
	if text := string(sent.Raw); strings.Contains(text, "secret") || !strings.Contains(text, "8002") {
		t.Errorf("sent %s", text)
	}
	if _, err := forFilters(pod, 10); err == nil {
		t.Error("a pod over its share of the review was sent")
	}
}

func TestWhenAnEmptyingIsGivenUp(t *testing.T) {
	const begun = `emptying: a, recentMoves: [{from: a, at: "2026-01-01T12:00:00Z"}]`
	m, now := &Mover{Options: Options{Mode: v1alpha1.ConsolidationAct}}, time.Date(2026, 1, 1, 13, 5, 0, 0, time.UTC)
	for change, want := range map[string]string{``: "a", `halted: {}`: "", `recentMoves: [{from: a, at: "2026-01-01T11:00:00Z"}]`: ""} {
		if got := m.emptyingOf(read[v1alpha1.GPUConsolidationStatus](t, begun, change), now); got != want {
			t.Errorf("{%s}: got %q, want %q", change, got, want)
		}
	}
	passedOver := func(why consolidate.Reason) consolidate.Plan {
		return consolidate.Plan{PassedOver: []consolidate.PassedOver{{Step: consolidate.Step{Goal: consolidate.EmptyNode, Fence: consolidate.Fence{Node: "a"}}, Reason: why}}}
	}
	movable := []consolidate.Pod{{Movable: true}}
	for name, c := range map[string]struct {
		pods []consolidate.Pod
		plan consolidate.Plan
		want bool
	}{
		"it waits for the hourly limit": {movable, passedOver(consolidate.MoveLimit), true},
		"it is no longer worth it":      {movable, passedOver(consolidate.NotWorthColdStart), false},
		"a pod is stuck":                {movable, consolidate.Plan{Stuck: []consolidate.Stuck{{Node: "a"}}}, false},
		"a pod is unmovable":            {pods: []consolidate.Pod{{}}},
		"it is empty":                   {},
	} {
		s := &cluster{emptying: "a", nodes: map[string]*node{"a": {Node: consolidate.Node{Name: "a", Pods: c.pods}}}}
		if got := s.stillEmptying(c.plan); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
