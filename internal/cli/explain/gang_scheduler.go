package explain

import (
	"fmt"
	"regexp"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

const kerfScheduler = "kerf-scheduler"

// scheduler is empty for a pod that admission has not seen, and may yet route to kerf-scheduler.
func (d *Demand) scheduler() string {
	if name := d.Pod.Spec.SchedulerName; name != corev1.DefaultSchedulerName || d.Pod.UID != "" || d.admitted {
		return name
	}
	return ""
}

// isIgnored says that the members' scheduler takes them for lone pods.
func (gc *gangCase) isIgnored() bool {
	return gc.scheduler == corev1.DefaultSchedulerName && gc.Kind != gangs.Kubernetes
}

// noteScheduler says what follows if the members' scheduler is not Kerf's.
func (gc *gangCase) noteScheduler(r *Result) {
	switch {
	case gc.scheduler == kerfScheduler:
	case gc.scheduler == "":
		r.addUnchecked("whether its pods go to kerf-scheduler, which gangs need; the chart's scheduler.enabled routes them there")
	case gc.isIgnored():
		r.Mistakes = append(r.Mistakes, fmt.Sprintf("Its scheduler is %s, which ignores the marker of the gang %s and places each pod alone. "+
			"Gangs need kerf-scheduler: set the chart's scheduler.enabled, and create the pods again.", gc.scheduler, gc.Name))
	case gc.scheduler == corev1.DefaultSchedulerName:
		r.Notes = append(r.Notes, fmt.Sprintf("Its scheduler is %s, not kerf-scheduler. It reads the PodGroup, but chooses nodes in its own way.", gc.scheduler))
	default:
		r.Notes = append(r.Notes, fmt.Sprintf("Its scheduler is %s, not kerf-scheduler, and may treat the gang otherwise. "+
			"If it no longer runs, list it in the chart's sizes.replacedSchedulers, and create the pods again.", gc.scheduler))
	}
}

var keptForGang = regexp.MustCompile(`are kept for gang (\S+/\S*\w)`)

// keeperIn returns the gang, other than the pod's own, for which a scheduler's message says that free GPUs are kept.
func keeperIn(said string, pod *corev1.Pod) string {
	own, _ := gangs.KeyOf(pod)
	for _, found := range keptForGang.FindAllStringSubmatch(said, -1) {
		if found[1] != own.String() {
			return found[1]
		}
	}
	return ""
}
