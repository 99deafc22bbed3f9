package review

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// move is a TrialMove with its pods. If either cannot be had, err says why.
type move struct {
	v1alpha1.TrialMove
	old, replacement *corev1.Pod
	err              error
}

func (m *move) affinities() int {
	if m.err != nil || m.replacement.Spec.Affinity == nil || m.replacement.Spec.Affinity.PodAffinity == nil {
		return 0
	}
	return len(m.replacement.Spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
}

// try makes a trial's moves in the snapshot, and undoes them. Each turn's pods have gone before the first of
// its replacements comes, since a replacement waits for that. A move that is refused leaves its pod nowhere.
func (f *filters) try(ctx context.Context, trial v1alpha1.Trial, nodes []string) (refusals []v1alpha1.MoveRefusal, err error) {
	if err := f.load(ctx); err != nil {
		return nil, err
	}
	if err := f.snapshot.StartMutations(); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, f.snapshot.EndMutations()) }()
	moves := make([]move, len(trial.Moves))
	for i, asked := range trial.Moves {
		moves[i] = f.resolve(asked)
	}
	// A pod that must be beside another waits in the queue until that one has its node.
	slices.SortStableFunc(moves, func(a, b move) int {
		return cmp.Or(cmp.Compare(a.Turn, b.Turn), cmp.Compare(a.affinities(), b.affinities()))
	})
	for i := range moves {
		if i == 0 || moves[i].Turn != moves[i-1].Turn {
			f.evictTurn(ctx, moves[i:])
		}
		m := &moves[i]
		reasonsAgainst := f.judgeMove(ctx, m, moves[i:])
		if len(reasonsAgainst(m.To)) > 0 {
			refusals = append(refusals, refusalOf(trial.ID, m, nodes, reasonsAgainst))
			continue
		}
		m.replacement.Spec.NodeName = m.To
		// A term that cannot be parsed is left out, as in the scheduler's cache.
		placed, _ := framework.NewPodInfo(m.replacement)
		if err := f.snapshot.AddPod(placed, m.To); err != nil {
			return nil, err
		}
	}
	return refusals, ctx.Err()
}

func (f *filters) resolve(asked v1alpha1.TrialMove) move {
	m := move{TrialMove: asked}
	namespace, name, _ := toolscache.SplitMetaNamespaceKey(asked.Pod) // A bad key names no pod.
	if m.old, m.err = f.informers.Core().V1().Pods().Lister().Pods(namespace).Get(name); m.err != nil {
		return m
	}
	m.replacement = &corev1.Pod{}
	if asked.Replacement != nil {
		m.err = json.Unmarshal(asked.Replacement.Raw, m.replacement)
	} else {
		m.replacement.Labels, m.replacement.Spec = m.old.Labels, m.old.Spec
	}
	m.replacement.Namespace, m.replacement.Name, m.replacement.UID, m.replacement.Spec.NodeName = namespace, name, m.old.UID+"-replacement", ""
	return m
}

// evictTurn removes the pods of the first move's turn.
func (f *filters) evictTurn(ctx context.Context, moves []move) {
	for i := range moves {
		if m := &moves[i]; m.Turn == moves[0].Turn && m.err == nil && m.old.Spec.NodeName != "" {
			m.err = f.snapshot.RemovePod(klog.FromContext(ctx), m.old, m.old.Spec.NodeName)
		}
	}
}

// judgeMove returns a function that gives a node's reasons against a move. The moves to come start with this one.
func (f *filters) judgeMove(ctx context.Context, m *move, toCome []move) func(node string) []string {
	if m.err != nil {
		return func(string) []string { return []string{m.err.Error()} }
	}
	filter, dependents := f.judge(ctx, m.replacement), f.dependentsOf(m.old, toCome)
	return func(name string) []string {
		info, err := f.snapshot.Get(name)
		if err != nil {
			return []string{"node(s) were not known to the scheduler"}
		}
		if reasons := filter(info.Node()); len(reasons) > 0 {
			return reasons
		}
		return dependents.reasonsAgainst(info.Node())
	}
}

// refusalOf asks every node, so that the next plan need not try them one by one.
func refusalOf(trial string, m *move, nodes []string, reasonsAgainst func(string) []string) v1alpha1.MoveRefusal {
	refusal, counts := v1alpha1.MoveRefusal{Trial: trial, Pod: m.Pod, Nodes: []byte{}}, map[string]int{}
	for i, node := range nodes {
		if m.old != nil && node == m.old.Spec.NodeName && node != m.To {
			continue
		}
		for _, reason := range reasonsAgainst(node) {
			refusal.AddNode(i)
			counts[reason]++
		}
	}
	var parts []string
	for _, reason := range slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) }) {
		parts = append(parts, fmt.Sprint(counts[reason], " ", reason))
	}
	refusal.Message = fmt.Sprintf("%.300s", strings.Join(parts, ", "))
	return refusal
}
