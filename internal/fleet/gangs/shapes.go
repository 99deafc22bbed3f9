package gangs

import (
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// Likeness is equal for members that ask the same of a node, so that one can stand for all. It leaves
// out which PersistentVolumeClaims they have: a caller that minds where volumes are must add that.
func Likeness(pod *corev1.Pod, claims []resourceapi.DeviceClaim) string {
	var ports []corev1.ContainerPort
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		ports = append(ports, slices.DeleteFunc(slices.Clone(container.Ports), func(port corev1.ContainerPort) bool { return port.HostPort == 0 })...)
	}
	spec := &pod.Spec
	text, _ := json.Marshal(struct { // These types always encode.
		Spec     corev1.PodSpec
		Requests corev1.ResourceList
		Claims   []resourceapi.DeviceClaim
		Ports    []corev1.ContainerPort
		Required string
	}{
		corev1.PodSpec{NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations, TopologySpreadConstraints: spec.TopologySpreadConstraints},
		fleet.PodRequests(pod), claims, ports, pod.Annotations[RequiredAnnotation],
	})
	return string(text)
}

// MakingRoom is in the scheduler's message while victims leave for the gang.
const MakingRoom = "room is being made for it"

// Explain words a shortfall. Members are those of its shape, and needs is what each of them asks for, or empty.
func (g *Gang) Explain(short *gang.Shortfall, members []*corev1.Pod, needs string) string {
	if short.Domain == nil {
		return fmt.Sprintf("it requires one %s, and no node has that label", g.Required)
	}
	subject := short.Domain.String()
	if g.Required != "" {
		subject = fmt.Sprintf("it requires one %s, and the nearest, %s,", g.Required, short.Domain.Value)
		if len(g.Placed) > 0 {
			subject = fmt.Sprintf("it requires one %s, and its own, %s,", g.Required, short.Domain.Value)
		}
	}
	if short.Together {
		return subject + " has room for each kind of member, but not for all together"
	}
	which := "like " + members[0].Name
	if needs != "" {
		which += ", each with " + needs
	}
	return fmt.Sprintf("%s has room for %d of %s %s, and lacks room for %d", subject, short.Room, plural.Count(len(members), "member"), which, len(members)-short.Room)
}

// ExplainDeclining is the reason of a gang that could start, and waits for a narrower domain.
func (g *Gang) ExplainDeclining() string {
	return fmt.Sprintf("it could start, but waits up to %v minutes in all for one %s, which it prefers", gang.PreferFor.Minutes(), g.Preferred)
}
