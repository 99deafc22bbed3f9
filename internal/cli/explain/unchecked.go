package explain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// listUnchecked names what a pod asks of the scheduler that its verdict leaves out.
func (w *World) listUnchecked(d *demand) {
	if !d.needsNode() || !d.asksForDevices() {
		return
	}
	spec := &d.pod.Spec
	if d.Verdict == DoesNotFit {
		if d.broken == "" && len(d.refused) == 0 && (ptr.Deref(spec.Priority, 0) > 0 || spec.Priority == nil && spec.PriorityClassName != "") {
			d.skip("whether it could preempt pods of a lower priority")
		}
		return
	}
	if len(w.resourcesOf(d.pod)) > 1 && !w.pods.known {
		d.skip("what other pods take of the nodes' CPU and memory, as they were not read")
	}
	if slices.ContainsFunc(spec.Volumes, func(v corev1.Volume) bool { return v.PersistentVolumeClaim != nil || v.Ephemeral != nil }) {
		d.skip("whether its volumes can be had on that node")
	}
	if a := spec.Affinity; a != nil && (a.PodAffinity != nil && len(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0 ||
		a.PodAntiAffinity != nil && len(a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution) > 0) {
		d.skip("its required affinity to other pods")
	}
	if slices.ContainsFunc(spec.TopologySpreadConstraints, func(c corev1.TopologySpreadConstraint) bool { return c.WhenUnsatisfiable == corev1.DoNotSchedule }) {
		d.skip("its topology spread constraints")
	}
	for _, container := range spec.Containers {
		if slices.ContainsFunc(container.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 || spec.HostNetwork }) {
			d.skip("whether its host ports are free")
		}
	}
	if hasOtherScheduler(d.pod) && d.pod.UID == "" {
		d.skip("whether its scheduler, " + spec.SchedulerName + ", can see Kerf's GPUs; one older than Kubernetes 1.36 cannot by default")
	}
	for _, a := range d.claims.asks() {
		free := w.sift(a, d.nodes).free
		if slices.Contains(w.valuesOf(free, key{attributes, w.Driver, "type"}), string(gpu.MPS)) && w.hasMPSSupport(free, gpu.MPSSingleUser) {
			d.skip(`its user ID: on a GPU whose mpsSupport is SingleUser, a container with an MPS share does not start beside one of another user ID`)
		}
	}
}
