package sizing

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// CountedBy returns the extended resources that the chart's classes serve, for Cluster.Counted.
func CountedBy(classes fleet.Classes) map[corev1.ResourceName]string {
	counted := map[corev1.ResourceName]string{}
	for name, class := range classes.Extended() {
		if strings.HasSuffix(class.Name, fleet.WholeClass) || strings.HasSuffix(class.Name, fleet.MIGClass) {
			counted[name] = class.Name
		}
	}
	return counted
}

// readCounted makes a size of each limit such as nvidia.com/gpu. It leaves the pod as it
// is unless a claim gives it just the same, under a scheduler that is known to read claims.
func (w *wishes) readCounted(pod *corev1.Pod, classOf map[corev1.ResourceName]string) {
	if pod.Spec.NodeName != "" || slices.ContainsFunc(pod.Spec.ResourceClaims, IsOurs) ||
		!slices.Contains([]string{"", corev1.DefaultSchedulerName, fleet.SchedulerName}, pod.Spec.SchedulerName) {
		return
	}
	counted := map[string]size{}
	for container := range containersOf(pod) {
		for name, amount := range container.Resources.Limits {
			if _, sized := w.sizes[container.Name]; sized || classOf[name] == "" || amount.IsZero() {
				continue
			}
			count, err := wholeNumber(container.Resources.Limits, name, resourceapi.AllocationResultsMaxSize, "")
			if _, second := counted[container.Name]; second || err != nil {
				return
			}
			counted[container.Name] = size{count: count, resource: name, class: classOf[name]}
		}
	}
	for _, container := range pod.Spec.InitContainers {
		own, has := counted[container.Name]
		if has && container.RestartPolicy == nil && !slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return counted[c.Name].covers(own) }) {
			return
		}
	}
	for name, s := range counted {
		w.sizes[name] = s
	}
}
