package gpunode

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func TestWhenTheNodeIsLabelledWithItsClique(t *testing.T) {
	type marks struct{ Label, Note *string }
	var (
		a, b, empty = new("a"), new("b"), new("")
		inA         = gpu.Domain{Cliques: []gpu.Clique{"a"}}
		inNone      = gpu.Domain{Complete: true}
	)
	for name, test := range map[string]struct {
		domain       gpu.Domain
		nfd          string
		before, want marks
	}{
		"a new node":                  {domain: inA, want: marks{a, a}},
		"no domain":                   {domain: inNone},
		"a restart":                   {domain: inA, before: marks{a, a}, want: marks{a, a}},
		"no answer yet":               {before: marks{a, a}, want: marks{a, a}},
		"another domain":              {domain: inA, before: marks{b, b}, want: marks{a, a}},
		"the domain is gone":          {domain: inNone, before: marks{a, a}},
		"the GPUs disagree":           {domain: gpu.Domain{Cliques: []gpu.Clique{"a", "b"}}, before: marks{a, a}},
		"the label was removed":       {domain: inA, before: marks{Note: a}, want: marks{a, a}},
		"only the note is left":       {domain: inNone, before: marks{Note: a}},
		"somebody's label":            {domain: inA, before: marks{Label: b}, want: marks{Label: b}},
		"somebody's equal label":      {domain: inA, before: marks{Label: a}, want: marks{Label: a}},
		"somebody's empty label":      {domain: inA, before: marks{Label: empty}, want: marks{Label: empty}},
		"somebody's, with no domain":  {domain: inNone, before: marks{Label: a}, want: marks{Label: a}},
		"somebody has overwritten it": {domain: inA, before: marks{b, a}, want: marks{Label: b}},
		"NFD has taken it over":       {domain: inNone, nfd: "cpu-model.id," + gangs.CliqueLabel, before: marks{a, a}, want: marks{Label: a}},
		"NFD will put it back":        {domain: inA, nfd: gangs.CliqueLabel},
		"NFD keeps other labels":      {domain: inA, nfd: gangs.CliqueLabel + "s", want: marks{a, a}},
	} {
		t.Run(name, func(t *testing.T) {
			node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Annotations: map[string]string{"gpu.nfd.node.kubernetes.io/feature-labels": test.nfd}}}
			if test.before.Label != nil {
				metav1.SetMetaDataLabel(&node.ObjectMeta, gangs.CliqueLabel, *test.before.Label)
			}
			if test.before.Note != nil {
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, gangs.CliqueAnnotation, *test.before.Note)
			}
			client := fake.NewSimpleClientset(node)
			s := newTestSyncer(t, 0, false, nil)
			s.clique.nodes = client.CoreV1().Nodes()
			s.ReportDomain(test.domain)
			for range 2 {
				_, err := s.clique.sync(t.Context(), node)
				if err == nil {
					node, err = s.clique.nodes.Get(t.Context(), "node", metav1.GetOptions{})
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			var got marks
			if label, ok := node.Labels[gangs.CliqueLabel]; ok {
				got.Label = &label
			}
			if note, ok := node.Annotations[gangs.CliqueAnnotation]; ok {
				got.Note = &note
			}
			if diff := cmp.Diff(test.want, got); diff != "" {
				t.Error(diff)
			}
			if writes := len(client.Actions()) - 2; writes > 1 || writes == 1 && cmp.Equal(test.before, test.want) {
				t.Errorf("needless writes: %v", client.Actions())
			}
		})
	}
}

func TestThePluginTakesItsCliqueLabelAlongOnlyWhenItLeavesForGood(t *testing.T) {
	for _, replaced := range []bool{true, false} {
		client := fake.NewSimpleClientset(&corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: "node", Labels: map[string]string{gangs.CliqueLabel: "a"}, Annotations: map[string]string{gangs.CliqueAnnotation: "a"},
		}})
		if replaced {
			testcheck.Must(t, client.Tracker().Add(&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: "kerf", Name: "kerf-plugin"}}))
		}
		s := newTestSyncer(t, 0, false, nil)
		s.nodes, s.clique.nodes, s.install.apps = client.CoreV1().Nodes(), client.CoreV1().Nodes(), client.AppsV1()
		testcheck.Must(t, s.leave(t.Context()))
		node, err := s.nodes.Get(t.Context(), "node", metav1.GetOptions{})
		testcheck.Must(t, err)
		if metav1.HasLabel(node.ObjectMeta, gangs.CliqueLabel) != replaced {
			t.Errorf("replaced %t: the labels are %v", replaced, node.Labels)
		}
	}
}
