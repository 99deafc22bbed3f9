package gangs

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// CliqueAnnotation repeats the value of a CliqueLabel that Kerf has set. Any other value is somebody else's.
const CliqueAnnotation = "kerf.dev/labelled-clique"

// nfdLabels lists the labels that Node Feature Discovery keeps. A named instance puts its name in front.
const nfdLabels = "nfd.node.kubernetes.io/feature-labels"

// CliquePatch returns the merge patch that gives a node's label a clique, or takes it off for the
// empty one. It leaves somebody else's label alone, and is nil if there is nothing to write.
// The API server refuses it with a conflict if the node has changed since.
func CliquePatch(node *corev1.Node, clique gpu.Clique) []byte {
	label, labelled := node.Labels[CliqueLabel]
	noted, annotated := node.Annotations[CliqueAnnotation]
	var patch struct {
		Metadata struct {
			ResourceVersion string                 `json:"resourceVersion,omitempty"`
			Labels          map[string]*gpu.Clique `json:"labels,omitempty"`
			Annotations     map[string]*gpu.Clique `json:"annotations"`
		} `json:"metadata"`
	}
	var value *gpu.Clique
	switch {
	case labelled && (!annotated || label != noted) || nfdKeepsClique(node):
		if !annotated {
			return nil
		}
	case label == string(clique) && noted == label && annotated == (clique != ""):
		return nil
	default:
		if clique != "" {
			value = &clique
		}
		patch.Metadata.Labels = map[string]*gpu.Clique{CliqueLabel: value}
	}
	patch.Metadata.ResourceVersion = node.ResourceVersion
	patch.Metadata.Annotations = map[string]*gpu.Clique{CliqueAnnotation: value}
	encoded, _ := json.Marshal(patch) // Strings always encode.
	return encoded
}

// nfdKeepsClique is the only sign of GPU Feature Discovery where Kerf came first: NFD does not write a value that is there.
func nfdKeepsClique(node *corev1.Node) bool {
	for key, labels := range node.Annotations {
		if strings.HasSuffix(key, nfdLabels) && slices.Contains(strings.Split(labels, ","), CliqueLabel) {
			return true
		}
	}
	return false
}
