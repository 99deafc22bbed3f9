package sizing

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// The meanings are those of KAI Scheduler 0.19.
const (
	kaiFraction  = "gpu-fraction"
	kaiMemory    = "gpu-memory"
	kaiDevices   = "gpu-fraction-num-devices"
	kaiContainer = "gpu-fraction-container-name"
	kaiMPS       = "mps"
	// kaiPerContainer is followed by a container's name, a dot and a setting.
	kaiPerContainer = "nvidia.com/container."
)

// IsKAIAnnotation says whether an annotation is a part of a size in KAI's words.
func IsKAIAnnotation(key string) bool {
	return key == kaiMemory || strings.HasPrefix(key, kaiFraction) || strings.HasPrefix(key, kaiPerContainer)
}

// KAIAsksSeveral says whether KAI's annotations ask for pieces of more than one GPU.
func KAIAsksSeveral(annotations map[string]string) bool {
	devices, counted := annotations[kaiDevices]
	return counted && strings.TrimSpace(devices) != "1"
}

// KAISizes says whether KAI's annotations give a container a size, be it one that Kerf would refuse.
func KAISizes(template *corev1.PodTemplateSpec, container string) bool {
	for key := range template.Annotations {
		ofPod := key == kaiMemory || key == kaiFraction
		if ofPod && container == kaiPodContainer(template.Annotations, &template.Spec) || strings.HasPrefix(key, kaiPerContainer+container+".") {
			return true
		}
	}
	return false
}

// kaiPodContainer is the container that a size for the whole pod goes to.
func kaiPodContainer(annotations map[string]string, pod *corev1.PodSpec) string {
	if len(pod.Containers) == 0 {
		return ""
	}
	return cmp.Or(annotations[kaiContainer], pod.Containers[0].Name)
}

func (w *wishes) readKAI(pod *corev1.Pod) error {
	sizes, err := w.readKAIContainers(pod.Annotations)
	if err != nil {
		return err
	}
	if s, err := readKAIPod(pod.Annotations); err != nil {
		return err
	} else if s != (size{}) && len(sizes) > 0 {
		return fmt.Errorf("the pod has a size in %s or %s, and in %s annotations; keep one of them", kaiFraction, kaiMemory, kaiPerContainer)
	} else if s != (size{}) && len(pod.Spec.Containers) > 0 {
		sizes[kaiPodContainer(pod.Annotations, &pod.Spec)] = s
	}
	devices, counted := pod.Annotations[kaiDevices]
	count, err := strconv.ParseInt(strings.TrimSpace(cmp.Or(devices, "1")), 10, 64)
	switch {
	case len(sizes) == 0 && counted:
		return fmt.Errorf("%s counts pieces of no size; add %s or %s", kaiDevices, kaiFraction, kaiMemory)
	case len(sizes) == 0:
		return nil
	case err != nil || count < 1 || count > resourceapi.AllocationResultsMaxSize:
		return fmt.Errorf("%s is %.64q; write a whole number from 1 to %d", kaiDevices, devices, resourceapi.AllocationResultsMaxSize)
	case pod.Annotations[kaiMPS] == "true":
		return fmt.Errorf("the annotation %s cannot be honoured; remove it, and ask with %s and %s, which gets MPS", kaiMPS, MemoryResource, ComputeResource)
	}
	for container := range containersOf(pod) {
		s, named := sizes[container.Name]
		if !named {
			continue
		}
		gpus := container.Resources.Limits[countResource]
		if _, sized := w.sizes[container.Name]; sized || !gpus.IsZero() {
			return fmt.Errorf("container %s asks for a GPU in its limits and in KAI's annotations; keep one of them", container.Name)
		}
		s.count = count
		w.sizes[container.Name] = s
		delete(sizes, container.Name)
	}
	if len(sizes) > 0 {
		return fmt.Errorf("KAI's annotations name the container %.64q, which the pod does not have; correct the name", slices.Min(slices.Collect(maps.Keys(sizes))))
	}
	return nil
}

func readKAIPod(annotations map[string]string) (size, error) {
	fraction, hasFraction := annotations[kaiFraction]
	mebibytes, hasMemory := annotations[kaiMemory]
	switch {
	case hasFraction && hasMemory:
		return size{}, fmt.Errorf("the pod has both %s and %s; keep one of them", kaiFraction, kaiMemory)
	case hasFraction:
		part, err := strconv.ParseFloat(strings.TrimSpace(fraction), 64)
		if inRange := part >= 0.001 && part < 1; err != nil || !inRange {
			return size{}, fmt.Errorf(`%s is %.64q; write a part of one GPU, such as "0.5", or ask for whole ones with %s`, kaiFraction, fraction, countResource)
		}
		// Rounding down lets three thirds share a GPU.
		thousandths := int64(math.Floor(part*gpu.WholeCompute + 1e-6))
		return size{fraction: thousandths, compute: thousandths}, nil
	case hasMemory:
		amount, err := strconv.ParseInt(strings.TrimSpace(mebibytes), 10, 64)
		if err != nil || amount < 1 || amount > mostMebibytes {
			return size{}, fmt.Errorf(`%s is %.64q; write MiB without a unit, such as "12288"`, kaiMemory, mebibytes)
		}
		return size{mebibytes: amount}, nil
	}
	return size{}, nil
}

func (w *wishes) readKAIContainers(annotations map[string]string) (map[string]size, error) {
	sizes := map[string]size{}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		rest, found := strings.CutPrefix(key, kaiPerContainer)
		container, setting, _ := strings.Cut(rest, ".")
		switch value := strings.TrimSpace(annotations[key]); {
		case !found, setting == "gpu-compute.mode" && value == "time-slicing":
		case setting == "gpu-memory.request" || setting == "gpu-memory.limit":
			amount, err := resource.ParseQuantity(value)
			if err != nil || amount.IsZero() {
				return nil, fmt.Errorf("%s is %.64q; write an amount such as 12Gi", key, value)
			}
			mebibytes, err := w.mebibytesOf(key, amount)
			if err != nil {
				return nil, err
			}
			if other, has := sizes[container]; has && other.mebibytes != mebibytes {
				return nil, fmt.Errorf("%s cannot be honoured beside another limit, as a share does not burst; make the two equal", key)
			}
			sizes[container] = size{mebibytes: mebibytes}
		default:
			return nil, fmt.Errorf("%s: %.64s cannot be honoured; remove it. %s asks for a part of the compute", key, value, ComputeResource)
		}
	}
	return sizes, nil
}
