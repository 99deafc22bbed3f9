package explain

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
)

// Pod explains a pod of the cluster. Read the pod first, so that the cluster has its claims.
func (cl *Cluster) Pod(ctx context.Context, pod *corev1.Pod) (*Report, error) {
	if pod.Status.Phase == corev1.PodSucceeded && pod.DeletionTimestamp == nil {
		return nil, fmt.Errorf("pod %s has ended (%s), so it neither holds nor waits for a device", pod.Name, pod.Status.Phase)
	}
	d, err := cl.judgePod(ctx, &claimFinder{Cluster: cl, claims: cl.Claims}, pod)
	if err != nil {
		return nil, err
	}
	return reportOf(d), nil
}

func (cl *Cluster) judgePod(ctx context.Context, c *claimFinder, pod *corev1.Pod) (*Demand, error) {
	d, err := c.demandOfAdmitted(ctx, "Pod", pod)
	if err != nil {
		return nil, err
	}
	d.Node = pod.Spec.NodeName
	if pod.DeletionTimestamp != nil || pod.Status.Phase == corev1.PodFailed {
		// It waits for nothing, and its claims may be gone.
		if err := cl.checkHeld(d); err != nil {
			return nil, err
		}
		return d, cl.checkBound(ctx, d)
	}
	if err := c.joinLiveGang(ctx, d); err != nil {
		return nil, err
	}
	if _, err := cl.explain(ctx, nil, d); err != nil {
		return nil, err
	}
	if pod.Spec.NodeName != "" {
		return d, cl.checkBound(ctx, d)
	}
	if err := cl.checkNodePools(ctx, d); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(d.Fixes, func(f Fix) bool { return len(f.Changes) > 0 }) && d.Verdict == DoesNotFit {
		note := "Claims and templates cannot be edited: delete and create them again, and the pod too."
		if slices.ContainsFunc(d.Pending, IsSized) {
			note = "A pod's size cannot be edited: change it in the manifest, and create the pod again."
		}
		d.Notes = append(d.Notes, note)
	}
	return d, cl.checkPending(ctx, d)
}

// checkPending adds what Kubernetes has said of a pod that has no node.
func (cl *Cluster) checkPending(ctx context.Context, d *Demand) error {
	pod := d.Pod
	unmade := slices.ContainsFunc(d.Pending, func(c Claim) bool { return c.shared == nil && !c.Extended })
	if unmade && len(d.refused) == 0 {
		// The reason is that of kube-controller-manager's resourceclaim controller.
		event, err := cl.lastWarning(ctx, d.Result, func(e *corev1.Event) bool {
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
	case d.Verdict != DoesNotFit && len(d.Pending) > 0 && quota.RefusalIn(said) != "":
		// The quota may be hidden from this user, or the scheduler may want larger devices than it allows.
		d.Verdict, d.Reason, d.Node, d.Fixes = DoesNotFit, quota.RefusalIn(said), "", []Fix{}
	case d.progress() != "":
		d.noteProgress(said)
	case d.Verdict != DoesNotFit && keeperIn(said, pod) != "":
		d.Verdict, d.Reason, d.Node, d.Fixes = DoesNotFit, "the free GPUs that it could use are kept for gang "+keeperIn(said, pod), "", []Fix{}
		d.Notes = append(d.Notes, "The scheduler last said: "+said)
	case d.Verdict == Unknown && d.gang != nil && strings.Contains(said, d.gang.refusal("")):
		d.Verdict, d.Reason = DoesNotFit, "the scheduler last said: "+strings.TrimSuffix(said, ".")
	case cl.checkOtherScheduler(d, said):
	case d.Verdict == DoesNotFit && pod.Status.NominatedNodeName != "":
		d.Notes = append(d.Notes, fmt.Sprintf("The scheduler is making room for it on %s.", pod.Status.NominatedNodeName))
		if d.gang != nil && said != "" {
			d.Notes = append(d.Notes, "The scheduler last said: "+said)
		}
	case d.Verdict == DoesNotFit && said != "":
		d.Notes = append(d.Notes, "The scheduler last said: "+said)
	case d.Verdict == DoesNotFit:
	case costly:
		// Whatever room there is, the scheduler does not get as far as finding it.
		d.Verdict, d.Reason = DoesNotFit, "the scheduler has set it aside as "+fleet.CostlyVerdict+why
	case said != "":
		d.Problems = append(d.Problems, "The scheduler last said: "+said)
	case len(d.heldClaims) > 0 && len(d.Pending) == 0 && pod.Status.NominatedNodeName != "":
		d.Notes = append(d.Notes, "The scheduler has chosen its devices, and waits for them to be made ready.")
	case unmade:
		d.Problems = append(d.Problems, "Its claim has not been made from the template yet. If that lasts, check that kube-controller-manager is running.")
	default:
		d.Problems = append(d.Problems, fmt.Sprintf("No scheduler has judged it yet. If that lasts, check that %s is running.", pod.Spec.SchedulerName))
	}
	return nil
}

// KnownSchedulers are the names of the cluster's scheduler and of Kerf's.
var KnownSchedulers = []string{corev1.DefaultSchedulerName, kerfScheduler}

// HasOtherScheduler says that a pod names neither the cluster's scheduler nor Kerf's.
func HasOtherScheduler(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName != "" && !slices.Contains(KnownSchedulers, pod.Spec.SchedulerName)
}

// checkOtherScheduler says whether another scheduler has refused a pod for want of
// devices that are there, and if so reports that.
func (cl *Cluster) checkOtherScheduler(d *Demand, said string) bool {
	if !HasOtherScheduler(d.Pod) {
		return false
	}
	// A scheduler that knows DRAExtendedResource leaves such a resource to its DRA plugin.
	insufficient := slices.ContainsFunc(d.Pending, func(c Claim) bool {
		return c.Extended && strings.Contains(said, "Insufficient "+c.Name) && !slices.ContainsFunc(cl.AllNodes, func(n *Node) bool { return n.hasPluginFor(c) })
	})
	name, fits := d.Pod.Spec.SchedulerName, d.Verdict == Fits
	switch {
	case insufficient && fits:
		d.Reason = fmt.Sprintf("its scheduler, %s, cannot see Kerf's GPUs: it looks for them in the nodes' allocatable resources", name)
	case insufficient:
		d.Problems = append(d.Problems, fmt.Sprintf("Its scheduler, %s, cannot see Kerf's GPUs, whatever room there is.", name))
	case fits && strings.Contains(said, "cannot allocate all claims"):
		d.Reason = fmt.Sprintf("its scheduler, %s, found no devices although they are free; unless they have just become so, it cannot see Kerf's GPUs", name)
	default:
		return false
	}
	d.Notes = append(d.Notes, "The scheduler last said: "+said)
	if cl.Advisor != nil {
		cl.Advisor.AdviseOnScheduler(d)
	}
	if fits {
		d.Verdict, d.Node = DoesNotFit, ""
	}
	return true
}
