package explain

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// checkNodePools adds what the controller last said of a node for a pod that does not fit.
func (cl *Cluster) checkNodePools(ctx context.Context, d *Demand) error {
	if d.Verdict != DoesNotFit || cl.client == nil {
		return nil
	}
	about := func(reason string) func(*corev1.Event) bool {
		return func(e *corev1.Event) bool { return e.InvolvedObject.UID == d.Pod.UID && e.Reason == reason }
	}
	last, err := cl.lastWarning(ctx, d.Result, about("NoNodeRequested"))
	if err != nil {
		return err
	}
	request, err := cl.lastEvent(ctx, d.Result, "reason=NodeRequested", about("NodeRequested"))
	if request != nil && (last == nil || lastSeen(request).After(lastSeen(last))) {
		last = request
	}
	if err != nil || last == nil {
		return err
	}
	said := fmt.Sprintf("%s (%s, at %s)", last.Message, last.Reason, lastSeen(last).UTC().Format(time.RFC3339))
	// No node helps a pod that is refused whatever room there is.
	if last != request || d.Invalid != "" || len(d.refused) > 0 {
		d.Notes = append(d.Notes, "Of node pools, the controller last said: "+said+".")
		return nil
	}
	// The advice goes by today's nodes, and the pod needs no change for the new one.
	d.NodeRequested, d.Fixes, d.Mistakes = said, []Fix{}, []string{}
	d.Notes = append(d.Notes, "If no node comes, kubectl get gpunodepools says why.")
	return nil
}
