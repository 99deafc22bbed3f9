package manifest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Workload is a pod, or a pod template and how many pods it stands for at once.
type Workload struct {
	Kind, Namespace, Name string
	Replicas              int
	Labels, Annotations   map[string]string
	Spec                  corev1.PodSpec
	// Source is the object that it is a part of.
	Source *Document
}

// addWorkloads finds pod templates by their shape, so also in custom resources.
func (d decoder) addWorkloads(document json.RawMessage, w Workload) error {
	var object struct{ Metadata, Spec json.RawMessage }
	if err := json.Unmarshal(document, &object); err != nil {
		return err
	}
	w.takeMetadata(object.Metadata)
	found, err := templatesIn(object.Spec, w)
	for i, template := range found {
		if len(found) > 1 {
			template.Name = fmt.Sprintf("%s (template %d)", template.Name, i+1)
		}
		d.Workloads = append(d.Workloads, template)
	}
	return err
}

func templatesIn(value json.RawMessage, w Workload) (found []Workload, err error) {
	var (
		fields   map[string]json.RawMessage
		children []json.RawMessage
	)
	if json.Unmarshal(value, &fields) != nil && json.Unmarshal(value, &children) != nil {
		return nil, nil
	}
	w.Replicas = min(w.Replicas*replicasIn(fields), math.MaxInt32)
	if isList(fields["containers"]) || isList(fields["resourceClaims"]) {
		err := json.Unmarshal(value, &w.Spec)
		DefaultPod(&w.Spec)
		return []Workload{w}, err
	}
	w.takeMetadata(fields["metadata"])
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		children = append(children, fields[name])
	}
	for _, child := range children {
		more, err := templatesIn(child, w)
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

// takeMetadata keeps what is nearest to the pod's spec.
func (w *Workload) takeMetadata(value json.RawMessage) {
	var meta struct{ Labels, Annotations map[string]string }
	_ = json.Unmarshal(value, &meta) // In a custom resource it may be anything.
	w.Labels, w.Annotations = meta.Labels, meta.Annotations
}

func isList(value json.RawMessage) bool { return len(value) > 0 && value[0] == '[' }

func replicasIn(fields map[string]json.RawMessage) int {
	number := func(name string, otherwise int) int {
		var n *int32
		if json.Unmarshal(fields[name], &n) != nil || n == nil {
			return otherwise
		}
		return max(0, int(*n))
	}
	return number("replicas", number("minReplicas", min(number("parallelism", 1), number("completions", math.MaxInt32))))
}
