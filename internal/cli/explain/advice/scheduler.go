package advice

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// checkSchedulerName warns of an unknown scheduler that has not looked at the pod. The API server accepts any
// name.
func checkSchedulerName(d *explain.Demand) {
	if d.Pod == nil || d.Pod.Spec.NodeName != "" || !explain.HasOtherScheduler(d.Pod) || podstate.Condition(d.Pod, corev1.PodScheduled).Status != "" {
		return
	}
	name := d.Pod.Spec.SchedulerName
	doubt := fmt.Sprintf("Its scheduler, %s, may not exist, and then the pod stays Pending", name)
	if hint := spelling.Hint(name, explain.KnownSchedulers); hint != "" {
		d.Mistakes = append(d.Mistakes, doubt+hint)
	} else {
		d.Notes = append(d.Notes, doubt+".")
	}
}

func (ad *advisor) AdviseOnScheduler(d *explain.Demand) {
	name := d.Pod.Spec.SchedulerName
	if d.Verdict == explain.Fits {
		d.Fixes = []explain.Fix{{Summary: "Create the pod again for the cluster's own scheduler", Node: d.Node, Changes: []explain.Change{{Field: "schedulerName"}}, Move: []explain.Holding{}}}
	}
	d.Notes = append(d.Notes, fmt.Sprintf("To keep %s, build it on kube-scheduler 1.36 or later, with no older --emulated-version: it needs the DynamicResources plugin, "+
		"and the feature gates DRAExtendedResource, DRAPartitionableDevices and DRAConsumableCapacity.", name))
	if strings.HasSuffix(name, "user-scheduler") {
		d.Notes = append(d.Notes, "In JupyterHub's chart, scheduling.userScheduler.enabled=false leaves the pods to the cluster's scheduler.")
	}
}
