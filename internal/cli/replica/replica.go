// Package replica gives a user's Deployment one size of GPU. kerf measure tests
// what it returns and kerf size prints it, so what runs is what was measured.
package replica

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// Shape is what one replica runs on, and how.
type Shape struct {
	// Driver is the DRA driver's name.
	Driver string
	Size   measurements.Size
	// Product has words that the board's productName must have, as in A100-80GB. Empty means any board.
	Product string
	// Batch and Processes are not passed on if they are 0.
	Batch, Processes int
	// InFixedLayout takes a device only from a policy's fixed layout.
	InFixedLayout bool
}

// Resize returns a copy of a Deployment under a new name, and the template from which
// its pods claim their GPU. The copy has nothing that a cluster added to the original.
func Resize(d *appsv1.Deployment, name string, shape Shape) (*appsv1.Deployment, *resourceapi.ResourceClaimTemplate, error) {
	resized := &appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: appsv1.SchemeGroupVersion.String(), Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: d.Namespace, Labels: maps.Clone(d.Labels), Annotations: writtenOf(d.Annotations)},
		Spec:       *d.Spec.DeepCopy(),
	}
	template := claimTemplate(d.Namespace, name, shape)
	container, err := moveToClaim(&resized.Spec.Template, template.Name)
	if err != nil {
		return nil, nil, fmt.Errorf("the Deployment %s: %w", d.Name, err)
	}
	setVariable(&resized.Spec.Template.Spec, container, ProcessesVariable, shape.Processes)
	setVariable(&resized.Spec.Template.Spec, container, BatchVariable, shape.Batch)
	return resized, template, nil
}

// writtenOf drops the annotations that describe the original's history or its owner.
func writtenOf(annotations map[string]string) map[string]string {
	written := maps.Clone(annotations)
	maps.DeleteFunc(written, func(key, _ string) bool {
		prefix, _, _ := strings.Cut(key, "/")
		return slices.Contains([]string{"deployment.kubernetes.io", "kubectl.kubernetes.io", "meta.helm.sh", "argocd.argoproj.io"}, prefix)
	})
	return written
}

// moveToClaim returns the container that has the GPU.
func moveToClaim(template *corev1.PodTemplateSpec, claimTemplate string) (*corev1.Container, error) {
	pieces, err := sizing.Withdraw(template)
	if err != nil {
		return nil, err
	}
	pod := &template.Spec
	var holders []*corev1.Container
	for _, list := range [][]corev1.Container{pod.Containers, pod.InitContainers} {
		for i := range list {
			if c := &list[i]; pieces[c.Name] > 1 {
				return nil, fmt.Errorf("its container %s asks for %d GPUs, and a size is one GPU or a part of one; give a Deployment whose replicas have one each", c.Name, pieces[c.Name])
			} else if pieces[c.Name] == 1 || len(pieces) == 0 && len(c.Resources.Claims) > 0 {
				holders = append(holders, c)
			}
		}
	}
	if len(holders) == 0 && len(pod.Containers) == 1 {
		holders = append(holders, &pod.Containers[0])
	}
	entry := corev1.PodResourceClaim{Name: "gpu", ResourceClaimTemplateName: &claimTemplate}
	switch {
	case len(holders) == 0:
		return nil, errors.New("none of its containers asks for a GPU; give the server's the limit nvidia.com/gpu: 1")
	case len(pieces) == 0 && len(pod.ResourceClaims) > 1:
		return nil, errors.New("it has several claims, and any of them may be the GPU; replace the GPU's with the limit nvidia.com/gpu: 1")
	case len(pieces) == 0:
		pod.ResourceClaims = nil
		for _, c := range holders {
			c.Resources.Claims = nil
		}
	case len(holders) > 1 && slices.ContainsFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == holders[1].Name }):
		return nil, fmt.Errorf("its containers %s and %s each ask for a GPU, and a size is one; give each a Deployment", holders[0].Name, holders[1].Name)
	}
	for slices.ContainsFunc(pod.ResourceClaims, func(other corev1.PodResourceClaim) bool { return other.Name == entry.Name }) {
		entry.Name = "sized-" + entry.Name
	}
	pod.ResourceClaims = append(pod.ResourceClaims, entry)
	for _, c := range holders {
		c.Resources.Claims = append(c.Resources.Claims, corev1.ResourceClaim{Name: entry.Name})
	}
	return holders[0], nil
}
