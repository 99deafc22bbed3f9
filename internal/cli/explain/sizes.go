package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/discovery"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/installed"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/version"
)

func isTranslated(pod *corev1.Pod) bool { return pod.Annotations[sizing.RecordAnnotation] != "" }

// sizingFacts are those that the controller's webhook goes by, but for a namespace's isolation.
func (cl *Cluster) sizingFacts(ctx context.Context) sizing.Cluster {
	if cl.sizing != nil {
		return *cl.sizing
	}
	options, sound := installed.DefaultSizing, true
	if cl.client != nil {
		// Whoever may not read these gets the defaults, and a dry run corrects them.
		if read, err := installed.Sizing(ctx, cl.client); err == nil {
			options = read
		}
		if info, err := discovery.ToServerVersionInterfaceWithContext(cl.client.Discovery()).ServerVersionWithContext(ctx); err == nil {
			sound = version.AccountsSoundly(info.GitVersion)
		}
	}
	cl.sizing = &sizing.Cluster{
		Options: options, Driver: cl.Driver, Models: cl.models(),
		TimeSlicing: sound && cl.Classes[fleet.SharedClass] != nil, MPS: sound && cl.Classes[fleet.MPSClass] != nil,
	}
	return *cl.sizing
}

// models has the least memory of each productName. A GPU has that of its largest device.
func (cl *Cluster) models() map[string]int64 {
	models, seen := map[string]int64{}, map[*placement.Board]bool{}
	for _, g := range cl.gpus {
		if seen[g.Board] || len(g.samples) == 0 {
			continue
		}
		seen[g.Board] = true
		var bytes int64
		for _, device := range g.samples {
			memory := device.Capacity[gpu.MemoryCapacity].Value
			bytes = max(bytes, memory.Value())
		}
		if model := cl.AttributeValue(&g.samples[0], "productName"); bytes > 0 && (models[model] == 0 || bytes < models[model]) {
			models[model] = bytes
		}
	}
	return models
}

// translate returns a copy of a pod, as the controller's webhook would leave it.
func (cl *Cluster) translate(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, sizing.Translation, error) {
	facts, translated := cl.sizingFacts(ctx), pod.DeepCopy()
	t, err := sizing.Translate(translated, facts)
	if t.Template == nil {
		return translated, t, err
	}
	labels, _ := cl.namespaceLabels(ctx, pod.Namespace)
	facts.Isolation, translated = labels[sizing.IsolationKey], pod.DeepCopy()
	t, err = sizing.Translate(translated, facts)
	return translated, t, err
}

// demandOfNew is demandOf for a pod that is yet to be created, whose size becomes a claim.
func (c *claimFinder) demandOfNew(ctx context.Context, kind string, pod *corev1.Pod) (*Demand, error) {
	translated, t, refusal := c.translate(ctx, pod)
	if refusal != nil {
		invalid := "Kerf refuses the pod: " + strings.ReplaceAll(refusal.Error(), "\n", "; and ")
		return &Demand{Result: newResult(kind, pod.Namespace, pod.Name), Pod: pod, replicas: 1, Invalid: invalid}, nil
	}
	if t.Template != nil {
		c.templates = append(c.templates, t.Template)
	}
	d, err := c.demandOf(ctx, kind, translated)
	if err != nil {
		return nil, err
	}
	d.addTranslation(t)
	if t.Template != nil {
		if _, known := c.namespaceLabels(ctx, pod.Namespace); !known && c.client != nil {
			d.addUnchecked("whether its namespace demands isolation, as that could not be read")
		}
	}
	return d, nil
}

// demandOfAdmitted is demandOf for a pod that the API server has admitted, for good or in a dry run.
func (c *claimFinder) demandOfAdmitted(ctx context.Context, kind string, pod *corev1.Pod) (*Demand, error) {
	// A dry run makes no template.
	if pod.UID == "" && isTranslated(pod) {
		return c.demandOfNew(ctx, kind, pod)
	}
	d, err := c.demandOf(ctx, kind, pod)
	if err != nil || pod.Spec.NodeName != "" {
		return d, err
	}
	switch _, t, refusal := c.translate(ctx, pod); {
	case isTranslated(pod):
		d.addTranslation(t)
	case (t.Template != nil || refusal != nil) && (len(d.Unserved) > 0 || !d.asksForDevices()):
		d.Invalid, d.Unserved = "its size does not become a claim; check that kerf-controller is installed, and that the chart's sizes.hami or sizes.kai is on for their words", nil
		if pod.UID != "" {
			d.Notes = append(d.Notes, "A size is read only when a pod is created, so then create it again.")
		}
	}
	return d, nil
}

func (d *Demand) addTranslation(t sizing.Translation) {
	for _, warning := range t.Warnings {
		if warning != t.Unmet {
			d.Mistakes = append(d.Mistakes, warning+".")
		}
	}
	if t.Unmet != "" {
		d.unmet = strings.ToLower(t.Unmet[:1]) + t.Unmet[1:]
	}
	if i := slices.IndexFunc(d.Pending, IsSized); i >= 0 && t.Sized {
		d.Notes = append(d.Notes, fmt.Sprintf("Kerf makes %s from the size that the pod asks for, with a request for each container.", d.Pending[i].Name))
	} else if i >= 0 {
		d.Notes = append(d.Notes, fmt.Sprintf("Kerf makes %s from the pod's count of GPUs, as it does while a GPUNodePool exists.", d.Pending[i].Name))
	}
}

// IsSized says that Kerf made a claim from a pod's size, so that only the size can be changed.
func IsSized(c Claim) bool { return c.sized }

// Resized returns what a demand's claims would be for a copy of its pod that has another size.
func (cl *Cluster) Resized(ctx context.Context, d *Demand, pod *corev1.Pod) (_ Claims, valid bool) {
	_, t, err := cl.translate(ctx, pod)
	i := slices.IndexFunc(d.Pending, IsSized)
	if err != nil || t.Template == nil || i < 0 {
		return nil, false
	}
	trial := &Demand{Result: newResult(d.Kind, d.Namespace, d.Name), Pending: Claims{{DeviceClaim: t.Template.Spec.Spec.Devices, Name: t.Template.Name, sized: true}}}
	cl.addSharingSelectors(ctx, trial)
	return slices.Concat(d.Pending[:i], trial.Pending, d.Pending[i+1:]), true
}
