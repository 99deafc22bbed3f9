package nodepools

import (
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet"
)

const scaleDownDisabled = "cluster-autoscaler.kubernetes.io/scale-down-disabled"

// Marks picks those of a node's annotations that the rounds read.
func Marks(annotations map[string]string) (marks map[string]string) {
	for _, key := range []string{scaleDownDisabled, fleet.HoldsClaimsAnnotation} {
		if value, has := annotations[key]; has {
			if marks == nil {
				marks = map[string]string{}
			}
			marks[key] = value
		}
	}
	return marks
}

// markNodes labels each node with its stage. It also keeps Cluster Autoscaler off
// those that hold claims, whose load that can take for none.
func (s *round) markNodes(ctx context.Context) (err error) {
	keep := map[*node]bool{}
	for _, n := range s.strays {
		keep[n] = false
	}
	for _, p := range s.pools {
		for _, n := range p.nodes {
			keep[n] = keep[n] || n.holdsClaims && p.Spec.Autoscaler == v1alpha1.ClusterAutoscaler
		}
	}
	for n := range keep {
		err = errors.Join(err, mark(ctx, s.client, n.ObjectMeta, n.stage, keep[n]))
	}
	return err
}

// mark leaves alone an administrator's own scale-down-disabled.
func mark(ctx context.Context, api client.Writer, current metav1.ObjectMeta, stage stage, keep bool) error {
	_, ours := current.Annotations[fleet.HoldsClaimsAnnotation]
	disabled := current.Annotations[scaleDownDisabled] == "true"
	add, remove := keep && !disabled, !keep && ours
	if !add && !remove && current.Labels[v1alpha1.InServiceLabel] == string(stage) {
		return nil
	}
	before := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: current.Name, Labels: current.Labels, Annotations: maps.Clone(current.Annotations)}}
	// An empty map would be patched to null, and take all other annotations with it.
	metav1.SetMetaDataAnnotation(&before.ObjectMeta, "unchanged", "")
	after := before.DeepCopy()
	if metav1.SetMetaDataLabel(&after.ObjectMeta, v1alpha1.InServiceLabel, string(stage)); stage == starting {
		delete(after.Labels, v1alpha1.InServiceLabel)
	}
	for _, key := range []string{scaleDownDisabled, fleet.HoldsClaimsAnnotation} {
		if add {
			after.Annotations[key] = "true"
		} else if remove {
			delete(after.Annotations, key)
		}
	}
	if err := api.Patch(ctx, after, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("mark the node %s: %w", current.Name, err)
	}
	return nil
}

// CleanUp removes the stand-ins and the nodes' marks, once Kerf is uninstalled.
func CleanUp(ctx context.Context, api client.Client, namespace string) error {
	return errors.Join(
		api.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(namespace), client.HasLabels{v1alpha1.NodePoolLabel}),
		paging.Each(ctx, api, &corev1.NodeList{}, func(n *corev1.Node) error {
			return mark(ctx, api, n.ObjectMeta, starting, false)
		}, client.HasLabels{v1alpha1.InServiceLabel}),
	)
}
