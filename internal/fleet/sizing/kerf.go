package sizing

import (
	"fmt"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// mostMebibytes is a pebibyte. It keeps the arithmetic from overflowing.
const mostMebibytes = 1 << 30

// checkSpelling refuses slips with which a pod would run without its GPU, or on a shared one.
func checkSpelling(pod *corev1.Pod) error {
	for _, marks := range []map[string]string{pod.Annotations, pod.Labels} {
		for key := range marks {
			switch {
			case strings.HasPrefix(key, "kerf.dev/gpu-") && key != RecordAnnotation:
				return fmt.Errorf("%s is no annotation or label; put %s in a container's resources.limits", key, MemoryResource)
			case strings.HasPrefix(key, "kerf.dev/iso") && key != IsolationKey:
				return fmt.Errorf("%s means nothing; write %s", key, IsolationKey)
			}
		}
	}
	return nil
}

// readKerf returns a size without its count.
func (w *wishes) readKerf(limits corev1.ResourceList) (s size, err error) {
	for name := range limits {
		if strings.HasPrefix(string(name), "kerf.dev/") && name != MemoryResource && name != ComputeResource {
			return s, fmt.Errorf("%s is no resource of Kerf's; write %s or %s", name, MemoryResource, ComputeResource)
		}
	}
	if s.mebibytes, err = w.mebibytesOf(string(MemoryResource), limits[MemoryResource]); err != nil {
		return s, err
	}
	percent, err := wholeNumber(limits, ComputeResource, 100, "a percentage of one GPU")
	if percent > 0 && s.mebibytes == 0 {
		return s, fmt.Errorf("%s says nothing of memory; add %s, such as 12Gi", ComputeResource, MemoryResource)
	}
	return s.withCompute(percent), err
}

func (s size) withCompute(percent int64) size {
	if percent == 100 {
		s.whole = true
	} else if percent > 0 {
		s.compute, s.limitsCompute = percent*gpu.WholeCompute/100, true
	}
	return s
}

// mebibytesOf rounds bytes up.
func (w *wishes) mebibytesOf(name string, amount resource.Quantity) (int64, error) {
	bytes := amount.AsApproximateFloat64()
	if bytes < 0 || bytes > mostMebibytes*gpu.MiB {
		return 0, fmt.Errorf("%s is %s; write the memory of one GPU or less, such as 12Gi", name, amount.String())
	}
	if fault := rules.MemoryFault(bytes); fault != "" {
		return 0, fmt.Errorf("%s is %s: %s", name, amount.String(), fault)
	}
	mebibytes := int64(math.Ceil(bytes / gpu.MiB))
	if gigabytes, decimal := strings.CutSuffix(amount.String(), "G"); decimal {
		w.warn("%s is %sG, which is %s; GPUs are sold by the gibibyte, so you may mean %[2]sGi", name, gigabytes, memory(mebibytes))
	}
	return mebibytes, nil
}

func memory(mebibytes int64) *resource.Quantity {
	return resource.NewQuantity(mebibytes*gpu.MiB, resource.BinarySI)
}
