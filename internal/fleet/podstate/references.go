package podstate

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// References says of each name whether a kubelet would not start the pod without it.
type References map[string]bool

// Add keeps a name required if any reference to it is.
func (r References) Add(name string, optional *bool) {
	r[name] = r[name] || !ptr.Deref(optional, false)
}

// Required lists those names in order.
func (r References) Required() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(name string) bool { return !r[name] })
}

// ReferencesOf finds those of a pod's volumes and environment.
func ReferencesOf(pod *corev1.PodSpec) (configMaps, secrets References) {
	configMaps, secrets = References{}, References{}
	for _, volume := range pod.Volumes {
		if v := volume.ConfigMap; v != nil {
			configMaps.Add(v.Name, v.Optional)
		}
		if v := volume.Secret; v != nil {
			secrets.Add(v.SecretName, v.Optional)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if v := source.ConfigMap; v != nil {
				configMaps.Add(v.Name, v.Optional)
			}
			if v := source.Secret; v != nil {
				secrets.Add(v.Name, v.Optional)
			}
		}
	}
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, source := range container.EnvFrom {
			if v := source.ConfigMapRef; v != nil {
				configMaps.Add(v.Name, v.Optional)
			}
			if v := source.SecretRef; v != nil {
				secrets.Add(v.Name, v.Optional)
			}
		}
		for _, variable := range container.Env {
			source := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
			if v := source.ConfigMapKeyRef; v != nil {
				configMaps.Add(v.Name, v.Optional)
			}
			if v := source.SecretKeyRef; v != nil {
				secrets.Add(v.Name, v.Optional)
			}
		}
	}
	return configMaps, secrets
}
