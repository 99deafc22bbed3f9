package explain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// Progress is what the scheduler is doing for a gang that is about to start.
type Progress string

// The kinds of progress.
const (
	// MakingRoom is a gang for which other pods are preempted.
	MakingRoom Progress = "makingRoom"
	// Binding is a gang whose members have their nodes chosen, and are being bound.
	Binding Progress = "binding"
)

// progress is empty unless the scheduler is starting the gang that a waiting pod is in.
func (d *Demand) progress() Progress {
	gc := d.gang
	if gc == nil || gc.isIgnored() || d.Invalid != "" || len(d.refused) > 0 || !gc.hidden && gc.Obstacle() != "" {
		return ""
	}
	waiting, starting := []*corev1.Pod{d.Pod}, !gc.hidden && gc.Needed() > 0
	if starting {
		waiting = gc.Waiting
	}
	nominated := slices.ContainsFunc(waiting, func(pod *corev1.Pod) bool { return pod.Status.NominatedNodeName != "" })
	promised := strings.Contains(podstate.Condition(d.Pod, corev1.PodScheduled).Message, gangs.MakingRoom)
	// A member that already runs says nothing of one that is to replace another.
	begun := starting && len(gc.Placed) > 0 && !slices.ContainsFunc(gc.Placed, func(pod *corev1.Pod) bool { return pod.Status.Phase != corev1.PodPending })
	switch {
	case d.Verdict == Fits && (nominated || promised || begun):
		return Binding
	case nominated || promised:
		return MakingRoom
	}
	return ""
}

// noteProgress tells of a gang that is about to start. What the scheduler last said is then no problem.
func (d *Demand) noteProgress(said string) {
	progress := d.progress()
	d.gang.summary.Progress = progress
	switch node := d.Pod.Status.NominatedNodeName; {
	case node != "" && progress == MakingRoom:
		d.Notes = append(d.Notes, fmt.Sprintf("The scheduler is making room for it on %s.", node))
	case node != "":
		d.Notes = append(d.Notes, fmt.Sprintf("The scheduler has chosen %s for it.", node))
	}
	if said != "" {
		d.Notes = append(d.Notes, "The scheduler last said: "+said)
	}
	if progress == Binding {
		d.Notes = append(d.Notes, fmt.Sprintf("If it has no node in a minute, check that %s is running.", d.Pod.Spec.SchedulerName))
	}
}
