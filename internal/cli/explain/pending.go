package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// checkPending adds what Kubernetes has said of a pod that has no node.
func (w *World) checkPending(ctx context.Context, d *demand) error {
	pod := d.pod
	unmade := slices.ContainsFunc(d.claims, func(c claim) bool { return c.shared == nil && !c.extended })
	if unmade && len(d.refused) == 0 {
		// The reason is that of kube-controller-manager's resourceclaim controller.
		event, err := w.lastWarning(ctx, d.Subject, func(e *corev1.Event) bool {
			return e.InvolvedObject.UID == pod.UID && e.Reason == "FailedResourceClaimCreation"
		})
		if err != nil {
			return err
		}
		if event != nil {
			d.refused = []string{"its claim could not be created: " + event.Message}
			d.applyRefusals()
		}
	}
	said := podstate.Condition(pod, corev1.PodScheduled).Message
	switch _, why, costly := strings.Cut(said, fleet.CostlyVerdict); {
	case len(pod.Spec.SchedulingGates) > 0:
	case w.adviseOnScheduler(d, said):
	case d.Verdict == DoesNotFit && pod.Status.NominatedNodeName != "":
		d.Notes = append(d.Notes, fmt.Sprintf("The scheduler is making room for it on %s.", pod.Status.NominatedNodeName))
	case d.Verdict == DoesNotFit && said != "":
		d.Notes = append(d.Notes, "The scheduler last said: "+said)
	case d.Verdict == DoesNotFit:
	case costly:
		// Whatever room there is, the scheduler does not get as far as finding it.
		d.Verdict, d.Reason = DoesNotFit, "the scheduler has set it aside as "+fleet.CostlyVerdict+why
	case said != "":
		d.Problems = append(d.Problems, "The scheduler last said: "+said)
	case len(d.held) > 0 && len(d.claims) == 0 && pod.Status.NominatedNodeName != "":
		d.Notes = append(d.Notes, "The scheduler has chosen its devices, and waits for them to be made ready.")
	case unmade:
		d.Problems = append(d.Problems, "Its claim has not been made from the template yet. If that lasts, check that kube-controller-manager is running.")
	default:
		d.Problems = append(d.Problems, fmt.Sprintf("No scheduler has judged it yet. If that lasts, check that %s is running.", pod.Spec.SchedulerName))
	}
	return nil
}
