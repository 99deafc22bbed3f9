package controller

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

const cliqueByKerf = `labels: {` + gangs.CliqueLabel + `: a}, annotations: {` + gangs.CliqueAnnotation + `: a}`

func TestCleanUpRemovesOnlyKerfsCliqueLabels(t *testing.T) {
	ours := read[corev1.Node](t, `metadata: {name: ours, `+cliqueByKerf+`}`)
	theirs := read[corev1.Node](t, `metadata: {name: theirs, labels: {`+gangs.CliqueLabel+`: a}}`)
	api := fakeAPI().WithObjects(ours, theirs).Build()
	must(t, cleanUp(t.Context(), api, driver, "kerf", ""))
	for name, want := range map[string]int{"ours": 0, "theirs": 1} {
		var node corev1.Node
		must(t, api.Get(t.Context(), client.ObjectKey{Name: name}, &node))
		expect(t, want, len(node.Labels)+len(node.Annotations))
	}
}

func TestCleanUpLeavesACliqueLabelThatChangesUnderIt(t *testing.T) {
	listed := read[corev1.Node](t, `metadata: {name: one, `+cliqueByKerf+`}`)
	api := fakeAPI().Build()
	must(t, api.Create(t.Context(), listed))
	changed := listed.DeepCopy()
	changed.Labels[gangs.CliqueLabel] = "mine"
	must(t, api.Update(t.Context(), changed))

	must(t, unlabelClique(t.Context(), api, listed))
	var node corev1.Node
	must(t, api.Get(t.Context(), client.ObjectKeyFromObject(listed), &node))
	expect(t, "mine", node.Labels[gangs.CliqueLabel])
	expect(t, 0, len(node.Annotations))
}
