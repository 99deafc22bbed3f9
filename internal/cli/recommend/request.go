package recommend

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Request is what a workload asks for now. The zero value is one that is not known, and its latest pod's device stands in.
type Request struct {
	// Several says that a pod has more than one GPU, or containers that each have one at the same time.
	Several bool
	// Sliced says that it asks for a share in the words of HAMi, KAI or NVIDIA's device plugin, or for a node that shares.
	Sliced bool
	// Isolated says that it must get no share.
	Isolated bool
	// MemoryMiB and ComputePercent are set if it is in Kerf's words.
	MemoryMiB, ComputePercent int64
	// Filler names its program, if that is known to take most of whatever memory it finds.
	Filler string
}

// RequestOfPod reads a pod, also one whose limits Kerf's webhook has moved.
func RequestOfPod(pod *corev1.Pod) Request {
	template := &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: *pod.Spec.DeepCopy()}
	recorded, _ := sizing.RecordedLimits(pod) // Without them, its claim still marks the container.
	for _, c := range containersOf(template) {
		if limits := recorded[c.Name]; limits != nil {
			c.Resources = corev1.ResourceRequirements{Limits: limits}
		}
	}
	return RequestOf(template)
}

// RequestOf reads a workload's template.
func RequestOf(template *corev1.PodTemplateSpec) Request {
	var r Request
	for _, value := range []string{template.Annotations[sizing.IsolationKey], template.Labels[sizing.IsolationKey]} {
		r.Isolated = r.Isolated || strings.EqualFold(strings.TrimSpace(value), "required")
	}
	for key := range template.Annotations {
		r.Sliced = r.Sliced || sizing.IsKAIAnnotation(key)
	}
	holders := gpuContainers(template)
	r.Several = sizing.KAIAsksSeveral(template.Annotations) || len(holders) > 1 && !takeTurns(template, holders)
	r.Sliced = r.Sliced || selectsSharing(&template.Spec)
	// The first has the last word: the others only prepare for it.
	for _, c := range slices.Backward(holders) {
		r.Filler = fillerOf(c)
		for name, amount := range c.Resources.Limits {
			switch {
			case name == sizing.MemoryResource:
				r.MemoryMiB = (amount.Value() + gpu.MiB - 1) / gpu.MiB
			case name == sizing.ComputeResource:
				r.ComputePercent = amount.Value()
			case isHAMis(name):
				r.Sliced = true
			case sizing.IsGPUResource(name):
				r.Several, r.Sliced = r.Several || amount.Value() > 1, r.Sliced || strings.HasSuffix(string(name), ".shared")
			}
		}
	}
	return r
}

// takeTurns says that all holders but the first are init containers that end, and that use its device.
func takeTurns(template *corev1.PodTemplateSpec, holders []*corev1.Container) bool {
	for _, c := range holders {
		sidecar := isInit(template, c) && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
		if sidecar || c != holders[0] && !isInit(template, c) || !slices.Equal(deviceNames(c), deviceNames(holders[0])) {
			return false
		}
	}
	return true
}

func isInit(template *corev1.PodTemplateSpec, c *corev1.Container) bool {
	return slices.ContainsFunc(template.Spec.InitContainers, func(other corev1.Container) bool { return other.Name == c.Name })
}

// deviceNames are a container's resources for a GPU, or else its claims.
func deviceNames(c *corev1.Container) (names []string) {
	for name := range c.Resources.Limits {
		if sizing.IsGPUResource(name) && name != sizing.ComputeResource && !isHAMis(name) {
			names = append(names, string(name))
		}
	}
	if len(names) == 0 {
		for _, claim := range c.Resources.Claims {
			names = append(names, claim.Name+"/"+claim.Request)
		}
	}
	slices.Sort(names)
	return names
}

// selectsSharing says that the pod can run only on a node that shares its GPUs.
func selectsSharing(spec *corev1.PodSpec) bool {
	for key, value := range spec.NodeSelector {
		if history.MarksSharing(key, value) {
			return true
		}
	}
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil || spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return false
	}
	terms := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	for _, term := range terms {
		if !slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return e.Operator == corev1.NodeSelectorOpIn && !slices.ContainsFunc(e.Values, func(value string) bool { return !history.MarksSharing(e.Key, value) })
		}) {
			return false
		}
	}
	return len(terms) > 0
}

func isHAMis(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), "nvidia.com/gpumem") || name == "nvidia.com/gpucores"
}

func containersOf(template *corev1.PodTemplateSpec) (all []*corev1.Container) {
	for _, list := range [][]corev1.Container{template.Spec.Containers, template.Spec.InitContainers} {
		for i := range list {
			all = append(all, &list[i])
		}
	}
	return all
}

// gpuContainers counts a claim as a GPU's only if no container asks for one in another way.
func gpuContainers(template *corev1.PodTemplateSpec) []*corev1.Container {
	var asking, claiming []*corev1.Container
	for _, c := range containersOf(template) {
		asks := sizing.KAISizes(template, c.Name)
		for name, amount := range c.Resources.Limits {
			asks = asks || sizing.IsGPUResource(name) && !amount.IsZero()
		}
		if asks {
			asking = append(asking, c)
		} else if len(c.Resources.Claims) > 0 {
			claiming = append(claiming, c)
		}
	}
	if len(asking) > 0 {
		return asking
	}
	return claiming
}
