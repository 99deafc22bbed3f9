package sizing

import (
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// The meanings are those of HAMi 2.10, pkg/device/nvidia.
const (
	hamiMemory     corev1.ResourceName = "nvidia.com/gpumem"
	hamiPercentage corev1.ResourceName = "nvidia.com/gpumem-percentage"
	hamiCores      corev1.ResourceName = "nvidia.com/gpucores"
	hamiPriority   corev1.ResourceName = "nvidia.com/priority"

	hamiMode    = "nvidia.com/vgpu-mode"
	hamiNUMA    = "nvidia.com/numa-bind"
	hamiWeights = "hami.io/device-scoring-weights"
)

// fewestMebibytes divides the numbers that were likely meant as GiB from the others.
const fewestMebibytes = 100

// isHAMi includes misspellings, so that they are refused.
func isHAMi(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), string(hamiMemory)) || strings.HasPrefix(string(name), "nvidia.com/gpucore") || name == hamiPriority
}

// dropHAMiLimits is for a count of 0, which in HAMi turns the other limits off.
func dropHAMiLimits(container *corev1.Container) {
	for _, list := range []corev1.ResourceList{container.Resources.Limits, container.Resources.Requests} {
		maps.DeleteFunc(list, func(name corev1.ResourceName, amount resource.Quantity) bool { return isHAMi(name) && !amount.IsZero() })
	}
}

// readHAMi returns the size in Kerf's words if the container has none in HAMi's.
func (w *wishes) readHAMi(limits corev1.ResourceList, inKerfsWords size) (size, error) {
	stated := false
	for name := range limits {
		switch {
		case name == hamiMemory || name == hamiPercentage || name == hamiCores:
			stated = true
		case name == hamiPriority:
			return size{}, fmt.Errorf("%s cannot be honoured, as Kerf does not pause one pod's kernels for another's; remove it, and use a PriorityClass", name)
		case isHAMi(name):
			return size{}, fmt.Errorf("%s is no resource of HAMi's; write %s, %s or %s", name, hamiMemory, hamiPercentage, hamiCores)
		}
	}
	if !stated {
		return inKerfsWords, nil
	}
	if inKerfsWords != (size{}) {
		return size{}, fmt.Errorf("it has both %s and HAMi's limits; keep one of them", MemoryResource)
	}
	if amount := limits[hamiMemory]; amount.Format == resource.BinarySI || amount.CmpInt64(mostMebibytes) > 0 {
		return size{}, fmt.Errorf("%s counts MiB and takes no unit, so %s is too much; write %d", hamiMemory, amount.String(), max(1, amount.Value()/gpu.MiB))
	}
	mebibytes, memoryErr := wholeNumber(limits, hamiMemory, mostMebibytes, "MiB")
	percentage, percentageErr := wholeNumber(limits, hamiPercentage, 100, "a percentage of one GPU")
	cores, coresErr := wholeNumber(limits, hamiCores, 100, "a percentage of one GPU")
	if mebibytes > 0 && mebibytes < fewestMebibytes {
		w.warn("%s counts MiB, so %d is very little; you may mean %d", hamiMemory, mebibytes, mebibytes<<10)
	}
	s := size{mebibytes: mebibytes}
	switch {
	case mebibytes > 0:
	case percentage == 0 || percentage == 100:
		s.whole = true
	default:
		s.fraction = percentage * gpu.WholeCompute / 100
	}
	return s.withCompute(cores), errors.Join(memoryErr, percentageErr, coresErr)
}

func (w *wishes) readHAMiAnnotations(pod *corev1.Pod) error {
	annotations := pod.Annotations
	for _, list := range []struct{ key, test string }{
		{"nvidia.com/use-gputype", "%s.exists(name, kerf.productName.upperAscii().contains(name))"},
		{"nvidia.com/nouse-gputype", "!%s.exists(name, kerf.productName.upperAscii().contains(name))"},
		{"nvidia.com/use-gpuuuid", "kerf.parentUUID in %s"},
		{"nvidia.com/nouse-gpuuuid", "!(kerf.parentUUID in %s)"},
	} {
		value := annotations[list.key]
		if strings.HasSuffix(list.key, "type") {
			value = strings.ToUpper(value)
		}
		if entries := entriesOf(value); len(entries) > 0 {
			w.conditions = append(w.conditions, fmt.Sprintf(list.test, celList(entries)))
		}
	}
	w.oneNUMANode, _ = strconv.ParseBool(annotations[hamiNUMA]) // HAMi takes anything else as false.
	// These hold for a plain nvidia.com/gpu too, which must then become a claim.
	if len(w.conditions) > 0 || w.oneNUMANode {
		if err := w.readWholeGPUs(pod); err != nil {
			return err
		}
	}
	if _, given := annotations[hamiWeights]; given {
		return fmt.Errorf("%s cannot be honoured, as Kerf rates placements in another way; remove it", hamiWeights)
	}
	return errors.Join(w.readHAMiMode(annotations[hamiMode]), w.readHAMiPolicies(pod))
}

func (w *wishes) readWholeGPUs(pod *corev1.Pod) error {
	for container := range containersOf(pod) {
		count, err := wholeNumber(container.Resources.Limits, countResource, resourceapi.AllocationResultsMaxSize, "a number of GPUs")
		if err != nil {
			return err
		}
		if _, sized := w.sizes[container.Name]; !sized && count > 0 {
			w.sizes[container.Name] = size{count: count, whole: true}
		}
	}
	return nil
}

func (w *wishes) readHAMiMode(mode string) error {
	switch {
	case mode == "" || strings.Contains(mode, "hami-core"):
	case strings.Contains(mode, "mig"):
		w.isolated, w.partition = true, true
	default:
		return fmt.Errorf("%s: %.64s cannot be honoured; write mig or hami-core, or remove it. A limit on %s gets MPS", hamiMode, mode, hamiCores)
	}
	return nil
}

func (w *wishes) readHAMiPolicies(pod *corev1.Pod) error {
	for _, key := range []string{"hami.io/node-scheduler-policy", "hami.io/gpu-scheduler-policy"} {
		policy := pod.Annotations[key]
		switch policy {
		case "":
			continue
		case "spread":
			if _, chosen := pod.Annotations[fleet.PlacementAnnotation]; !chosen {
				pod.Annotations[fleet.PlacementAnnotation] = policy
			}
		case "binpack", "topology-aware":
		default:
			return fmt.Errorf("%s: %.64s cannot be honoured; write binpack, spread or topology-aware", key, policy)
		}
		w.warn("%s: %s is followed only by %s, and for nodes and GPUs alike", key, policy, fleet.SchedulerName)
	}
	return nil
}

func entriesOf(list string) (entries []string) {
	for entry := range strings.SplitSeq(list, ",") {
		if entry = strings.TrimSpace(entry); entry != "" {
			entries = append(entries, entry)
		}
	}
	return entries
}
