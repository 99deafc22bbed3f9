package explain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Pod explains a pod of the cluster. Read the pod first, so that the world has its claims.
func (w *World) Pod(ctx context.Context, pod *corev1.Pod) (*Report, error) {
	if pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil {
		return nil, fmt.Errorf("pod %s has ended (%s), so it neither holds nor waits for a device", pod.Name, pod.Status.Phase)
	}
	d, err := w.judgePod(ctx, &catalog{World: w, claims: w.Claims}, pod)
	if err != nil {
		return nil, err
	}
	return reportOf(d), nil
}

func (w *World) judgePod(ctx context.Context, c *catalog, pod *corev1.Pod) (*demand, error) {
	d, err := c.demandOf(ctx, "Pod", pod)
	if err != nil {
		return nil, err
	}
	d.Node = pod.Spec.NodeName
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
		// It waits for nothing, and its claims may be gone.
		d.Slips = []string{}
		if err := w.checkHeld(d); err != nil {
			return nil, err
		}
		return d, w.checkBound(ctx, d)
	}
	if _, err := w.explain(ctx, nil, d); err != nil {
		return nil, err
	}
	if pod.Spec.NodeName != "" {
		return d, w.checkBound(ctx, d)
	}
	if slices.ContainsFunc(d.Fixes, func(f Fix) bool { return len(f.Changes) > 0 }) && d.Verdict == DoesNotFit {
		d.Notes = append(d.Notes, "Claims and templates cannot be edited: delete and create them again, and the pod too.")
	}
	return d, w.checkPending(ctx, d)
}
