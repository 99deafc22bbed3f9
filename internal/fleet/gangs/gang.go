package gangs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// MaxMembers is the most pods that one gang may have waiting.
const MaxMembers = 4096

// Gang is a gang at one moment.
type Gang struct {
	Key
	Declaration
	// Preferred is a node label, or empty.
	Preferred string
	// Placed have a node, and Waiting have none. Both are in the order of their ranks, and have no pod that is ending.
	Placed, Waiting []*corev1.Pod
	// Succeeded counts the members that have done their work.
	Succeeded int
	// fault says why no room would help.
	fault string
}

// New reads a gang from the pods that have its key. The declaration is nil if there is no PodGroup.
func New(key Key, declared *Declaration, pods []*corev1.Pod) *Gang {
	g := &Gang{Key: key}
	var succeeded []*corev1.Pod
	for _, pod := range ByRank(pods) {
		switch {
		case pod.Status.Phase == corev1.PodSucceeded:
			succeeded = append(succeeded, pod)
		case pod.DeletionTimestamp != nil || podstate.Ended(pod):
		case pod.Spec.NodeName != "":
			g.Placed = append(g.Placed, pod)
		default:
			g.Waiting = append(g.Waiting, pod)
		}
	}
	live := slices.Concat(g.Placed, g.Waiting)
	for _, pod := range succeeded {
		if slices.ContainsFunc(live, func(member *corev1.Pod) bool { return sameRun(pod, member) }) {
			g.Succeeded++
		}
	}
	switch {
	case key.Kind == Kueue:
		g.readCount(live)
	case declared == nil:
		g.fault = fmt.Sprintf("there is no podgroups.%s named %s; create it, or remove the pods' marker", key.Kind, key.Name)
	default:
		g.Declaration = *declared
	}
	g.Required = g.readLevel(live, RequiredAnnotation, g.Required)
	g.Preferred = g.readLevel(live, PreferredAnnotation, "")
	g.checkSpelling(live)
	if g.NamesTier && g.Required == "" && g.fault == "" {
		g.fault = "its PodGroup's networkTopology is hard, and Kerf does not read Volcano's tiers; name a node label in the pods' annotation " + RequiredAnnotation
	}
	return g
}

// sameRun tells a member that has succeeded from one that an earlier run of the same name has left.
func sameRun(ended, live *corev1.Pod) bool {
	a, b := metav1.GetControllerOfNoCopy(ended), metav1.GetControllerOfNoCopy(live)
	return a != nil && b != nil && a.UID == b.UID || !ended.CreationTimestamp.Before(&live.CreationTimestamp)
}

func (g *Gang) readCount(pods []*corev1.Pod) {
	for _, pod := range pods {
		text := cmp.Or(pod.Annotations[KueueCount], pod.Labels[KueueCount])
		switch count, err := strconv.Atoi(strings.TrimSpace(text)); {
		case err != nil || count < 1:
			g.fault = fmt.Sprintf("the annotation %s of pod %s is %.32q; write the number of members, such as \"8\"", KueueCount, pod.Name, text)
		case g.Min != 0 && g.Min != count:
			g.fault = fmt.Sprintf("its members disagree on %s, with %d and %d; give all the same", KueueCount, g.Min, count)
		default:
			g.Min = count
		}
	}
}

// checkSpelling keeps a slip from lifting a requirement.
func (g *Gang) checkSpelling(pods []*corev1.Pod) {
	for _, pod := range pods {
		if pod.Annotations[RequiredAnnotation] != "" {
			continue
		}
		for key := range pod.Annotations {
			if key != RequiredAnnotation && strings.Contains(strings.ToLower(key), "podset-req") {
				g.fault = fmt.Sprintf("pod %s has the annotation %s; write %s", pod.Name, key, RequiredAnnotation)
			}
		}
		if pod.Labels[RequiredAnnotation] != "" {
			g.fault = fmt.Sprintf("pod %s has %s as a label; make it an annotation", pod.Name, RequiredAnnotation)
		}
	}
}

func (g *Gang) readLevel(pods []*corev1.Pod, annotation, level string) string {
	for _, pod := range pods {
		switch own := strings.TrimSpace(pod.Annotations[annotation]); {
		case own == "" || own == level:
		case len(validation.IsQualifiedName(own)) > 0:
			g.fault = fmt.Sprintf("the annotation %s of pod %s is %.64q; write the key of one node label, such as %s", annotation, pod.Name, own, corev1.LabelTopologyZone)
		case level == "":
			level = own
		case annotation == RequiredAnnotation:
			g.fault = fmt.Sprintf("its members require both %s and %s, and a gang has one level; keep one", level, own)
		}
	}
	return level
}

// Needed is how many more members must start together. Once it is 0, the others may come one by one.
func (g *Gang) Needed() int { return max(0, g.Min-len(g.Placed)-g.Succeeded) }

// Ready are the waiting members that have no scheduling gate.
func (g *Gang) Ready() []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(g.Waiting), func(pod *corev1.Pod) bool { return len(pod.Spec.SchedulingGates) > 0 })
}

// Obstacle says why the gang cannot start whatever room there is. It is empty if room is all that it needs.
func (g *Gang) Obstacle() string {
	other := slices.IndexFunc(g.Waiting, func(pod *corev1.Pod) bool { return pod.Spec.SchedulerName != g.Waiting[0].Spec.SchedulerName })
	switch {
	case g.fault != "":
		return g.fault
	case len(g.Waiting) > MaxMembers:
		return fmt.Sprintf("it has over %d members waiting; split it", MaxMembers)
	case g.Needed() == 0:
		return ""
	case len(g.Waiting) < g.Needed():
		return fmt.Sprintf("it needs %d members, and not all of them exist", g.Min)
	case len(g.Ready()) < g.Needed():
		return fmt.Sprintf("it needs %d members, and some have scheduling gates", g.Min)
	case other >= 0:
		return fmt.Sprintf("its members have two schedulers, %s and %s; give all the same", g.Waiting[0].Spec.SchedulerName, g.Waiting[other].Spec.SchedulerName)
	}
	return ""
}

// IsLoose says whether a member may be anywhere. One without devices may, unless the required level is its own or its PodGroup's.
func (g *Gang) IsLoose(pod *corev1.Pod, hasDevices bool) bool {
	return !hasDevices && (g.Required == "" || g.Kind != Kubernetes && pod.Annotations[RequiredAnnotation] == "")
}

// Oldest is the waiting member that was created first, or nil.
func (g *Gang) Oldest() *corev1.Pod {
	if len(g.Waiting) == 0 {
		return nil
	}
	return slices.MinFunc(g.Waiting, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
}
