// Package gangs reads which pods must start together and how close they must be, in the words of
// Kubernetes, the coscheduling plugin, Volcano and Kueue. The scheduler, the controller and
// kerf explain all read gangs through it, and leave the placing to package gang.
package gangs

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind says whose marker joins a gang's pods.
type Kind string

// The kinds. Kueue's pods state their number themselves, and the others name a PodGroup that does.
const (
	Kubernetes   Kind = "scheduling.k8s.io"
	Coscheduling Kind = "scheduling.x-k8s.io"
	Volcano      Kind = "scheduling.volcano.sh"
	Kueue        Kind = "kueue.x-k8s.io"
)

// The markers.
const (
	CoschedulingLabel = "scheduling.x-k8s.io/pod-group"
	VolcanoAnnotation = "scheduling.k8s.io/group-name"
	// KueueGroup is a label or an annotation.
	KueueGroup          = "kueue.x-k8s.io/pod-group-name"
	KueueCount          = "kueue.x-k8s.io/pod-group-total-count"
	RequiredAnnotation  = "kueue.x-k8s.io/podset-required-topology"
	PreferredAnnotation = "kueue.x-k8s.io/podset-preferred-topology"
)

const (
	kueueServing       = "kueue.x-k8s.io/pod-group-serving"
	kueueFastAdmission = "kueue.x-k8s.io/pod-group-fast-admission"
)

// PodGroups returns the resource that declares a kind's gangs, if one does.
func (k Kind) PodGroups() (schema.GroupVersionResource, bool) {
	version := map[Kind]string{Kubernetes: "v1beta1", Coscheduling: "v1alpha1", Volcano: "v1beta1"}[k]
	return schema.GroupVersionResource{Group: string(k), Version: version, Resource: "podgroups"}, version != ""
}

// Key names a gang.
type Key struct {
	Kind            Kind
	Namespace, Name string
}

func (k Key) String() string { return k.Namespace + "/" + k.Name }

// KeyOf returns the gang that a pod's marker names.
func KeyOf(pod *corev1.Pod) (Key, bool) {
	key := Key{Namespace: pod.Namespace}
	switch group := pod.Spec.SchedulingGroup; {
	case group != nil && group.PodGroupName != nil:
		key.Kind, key.Name = Kubernetes, *group.PodGroupName
	case pod.Labels[CoschedulingLabel] != "":
		key.Kind, key.Name = Coscheduling, pod.Labels[CoschedulingLabel]
	case pod.Annotations[VolcanoAnnotation] != "":
		key.Kind, key.Name = Volcano, pod.Annotations[VolcanoAnnotation]
	// Kueue marks a StatefulSet or LeaderWorkerSet so, whose later pods may be created only once the first runs.
	case pod.Annotations[kueueServing] == "true" || pod.Annotations[kueueFastAdmission] == "true":
	default:
		key.Kind, key.Name = Kueue, cmp.Or(pod.Labels[KueueGroup], pod.Annotations[KueueGroup])
	}
	key.Name = strings.TrimSpace(key.Name)
	return key, key.Name != ""
}
