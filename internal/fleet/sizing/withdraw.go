package sizing

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// IsGPUResource says whether a limit asks for a GPU or a part of one, in any tool's words.
func IsGPUResource(name corev1.ResourceName) bool {
	return name == hamiPriority || slices.ContainsFunc([]string{string(countResource), "nvidia.com/mig-", "kerf.dev/gpu-"}, func(prefix string) bool {
		return strings.HasPrefix(string(name), prefix)
	})
}

// Withdraw takes a pod's requests for GPUs out of its resources and annotations, so that a claim can take
// their place. It returns how many pieces each container asked for. Claims that the pod has are left alone.
func Withdraw(template *corev1.PodTemplateSpec) (map[string]int64, error) {
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	w := &wishes{sizes: map[string]size{}}
	if err := w.read(pod, Cluster{Options: Options{HAMi: true, KAI: true}}); err != nil {
		return nil, err
	}
	pieces := map[string]int64{}
	for container := range containersOf(pod) {
		count := w.sizes[container.Name].count
		for _, list := range []corev1.ResourceList{container.Resources.Limits, container.Resources.Requests} {
			var counted int64
			for name, amount := range list {
				if !IsGPUResource(name) {
					continue
				}
				if delete(list, name); !isHAMi(name) && name != MemoryResource && name != ComputeResource {
					counted += amount.Value()
				}
			}
			count = max(count, counted)
		}
		if count > 0 {
			pieces[container.Name] = count
		}
	}
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool { return IsKAIAnnotation(key) })
	if slices.Contains(toolSchedulers, pod.Spec.SchedulerName) {
		pod.Spec.SchedulerName = ""
	}
	// No admission plugin adds this for a claim, as it does for an extended resource.
	tolerate(pod)
	template.ObjectMeta, template.Spec = pod.ObjectMeta, pod.Spec
	return pieces, nil
}
