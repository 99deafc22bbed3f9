package explain

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

var knownSchedulers = []string{corev1.DefaultSchedulerName, "kerf-scheduler"}

// hasOtherScheduler says that a pod names neither the cluster's scheduler nor Kerf's.
func hasOtherScheduler(pod *corev1.Pod) bool {
	return pod.Spec.SchedulerName != "" && !slices.Contains(knownSchedulers, pod.Spec.SchedulerName)
}

// doubtScheduler questions the name of a scheduler that has not been heard from. The API server takes any name.
func (d *demand) doubtScheduler() {
	if d.pod == nil || d.pod.Spec.NodeName != "" || !hasOtherScheduler(d.pod) || podstate.Condition(d.pod, corev1.PodScheduled).Status != "" {
		return
	}
	name := d.pod.Spec.SchedulerName
	doubt := fmt.Sprintf("Its scheduler, %s, may not exist, and then the pod stays Pending", name)
	if hint := spelling.Hint(name, knownSchedulers); hint != "" {
		d.Slips = append(d.Slips, doubt+hint)
	} else {
		d.Notes = append(d.Notes, doubt+".")
	}
}

// adviseOnScheduler says whether another scheduler has refused a pod for want of
// devices that are there, and if so adds the remedies.
func (w *World) adviseOnScheduler(d *demand, said string) bool {
	if !hasOtherScheduler(d.pod) {
		return false
	}
	// A scheduler that knows DRAExtendedResource leaves such a resource to its DRA plugin.
	blind := slices.ContainsFunc(d.claims, func(c claim) bool {
		return c.extended && strings.Contains(said, "Insufficient "+c.name) && !slices.ContainsFunc(w.nodes, func(n *node) bool { return n.hasPluginFor(c) })
	})
	name, fits := d.pod.Spec.SchedulerName, d.Verdict == Fits
	switch {
	case blind && fits:
		d.Reason = fmt.Sprintf("its scheduler, %s, cannot see Kerf's GPUs: it looks for them in the nodes' allocatable resources", name)
	case blind:
		d.Problems = append(d.Problems, fmt.Sprintf("Its scheduler, %s, cannot see Kerf's GPUs, whatever room there is.", name))
	case fits && strings.Contains(said, "cannot allocate all claims"):
		d.Reason = fmt.Sprintf("its scheduler, %s, found no devices although they are free; unless they have just become so, it cannot see Kerf's GPUs", name)
	default:
		return false
	}
	if fits {
		d.Fixes = []Fix{{Summary: "Create the pod again for the cluster's own scheduler", Node: d.Node, Changes: []Change{{Field: "schedulerName"}}, Move: []Holding{}}}
		d.Verdict, d.Node = DoesNotFit, ""
	}
	d.Notes = append(d.Notes, "The scheduler last said: "+said,
		fmt.Sprintf("To keep %s, build it on kube-scheduler 1.36 or later, with no older --emulated-version: it needs the DynamicResources plugin, "+
			"and the feature gates DRAExtendedResource, DRAPartitionableDevices and DRAConsumableCapacity.", name))
	if strings.HasSuffix(name, "user-scheduler") {
		d.Notes = append(d.Notes, "In JupyterHub's chart, scheduling.userScheduler.enabled=false leaves the pods to the cluster's scheduler.")
	}
	return true
}
