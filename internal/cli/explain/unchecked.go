package explain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// listUnchecked names what a pod asks of the scheduler that its verdict leaves out.
func (cl *Cluster) listUnchecked(d *Demand) {
	if !d.needsNode() || !d.asksForDevices() {
		return
	}
	spec := &d.Pod.Spec
	if d.Verdict == DoesNotFit {
		if d.Invalid == "" && len(d.refused) == 0 && (ptr.Deref(spec.Priority, 0) > 0 || spec.Priority == nil && spec.PriorityClassName != "") {
			d.addUnchecked("whether it could preempt pods of a lower priority")
		}
		return
	}
	if len(cl.resourcesOf(d.Pod)) > 1 && !cl.pods.known {
		d.addUnchecked("what other pods take of the nodes' CPU and memory, as they were not read")
	}
	if slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }) {
		d.addUnchecked("whether its volumes can be had on that node")
	}
	if podstate.RequiresPods(spec.Affinity) {
		d.addUnchecked("its required affinity to other pods")
	}
	if podstate.MustSpread(d.Pod) {
		d.addUnchecked("its topology spread constraints")
	}
	for _, container := range spec.Containers {
		if slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 || spec.HostNetwork }) {
			d.addUnchecked("whether its host ports are free")
		}
	}
	if HasOtherScheduler(d.Pod) && d.Pod.UID == "" {
		d.addUnchecked("whether its scheduler, " + spec.SchedulerName + ", can see Kerf's GPUs; one older than Kubernetes 1.36 cannot by default")
	}
	for _, req := range d.Pending.All() {
		free := cl.Trace(req, d.Eligible).Free
		if slices.Contains(cl.ValuesOf(free, cl.AttributeKey("type")), string(gpu.MPS)) && slices.Contains(cl.ValuesOf(free, cl.AttributeKey("mpsSupport")), gpu.MPSSingleUser) {
			d.addUnchecked(`its user ID: on a GPU whose mpsSupport is SingleUser, a container with an MPS share does not start beside one of another user ID`)
		}
	}
}
