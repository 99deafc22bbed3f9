package advice

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"sort"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
)

// sizeStep is the unit in which a smaller size is looked for.
type sizeStep struct {
	amount float64
	spell  func(steps int) string
}

var (
	units          = sizeStep{1, strconv.Itoa}
	gibibytesInMiB = sizeStep{1024, func(n int) string { return strconv.Itoa(n * 1024) }}

	limitSteps = map[corev1.ResourceName]sizeStep{
		sizing.MemoryResource:          {explain.Gibibyte, func(n int) string { return fmt.Sprint(n, "Gi") }},
		sizing.ComputeResource:         units,
		"nvidia.com/gpu":               units,
		"nvidia.com/gpumem":            gibibytesInMiB,
		"nvidia.com/gpumem-percentage": units,
		"nvidia.com/gpucores":          units,
	}
	annotationSteps = map[string]sizeStep{
		"gpu-memory":               gibibytesInMiB,
		"gpu-fraction":             {0.01, func(n int) string { return fmt.Sprintf("%.2f", float64(n)/100) }},
		"gpu-fraction-num-devices": units,
	}
)

// dropEditsOfSizedClaims takes out the fixes that would change what Kerf made.
func (fs *fixSearch) dropEditsOfSizedClaims() {
	if i := slices.IndexFunc(fs.Pending, explain.IsSized); i >= 0 {
		fs.Fixes = slices.DeleteFunc(fs.Fixes, func(fix explain.Fix) bool {
			return slices.ContainsFunc(fix.Changes, func(c explain.Change) bool { return c.Claim == fs.Pending[i].Name })
		})
	}
}

// lowerSizes offers, for each limit or annotation that states a size, the most that would fit.
func (fs *fixSearch) lowerSizes() {
	if fs.Pod == nil {
		return
	}
	record, err := sizing.RecordedLimits(fs.Pod)
	if record == nil || err != nil {
		return
	}
	for _, container := range slices.Sorted(maps.Keys(record)) {
		for _, name := range slices.Sorted(maps.Keys(record[container])) {
			fs.lowerSize("Lower the limit of container "+container, fmt.Sprintf("resources.limits[%q]", name), record[container][name], limitSteps[name], func(pod *corev1.Pod, value string) {
				sizing.SetRecordedLimit(pod, container, name, resource.MustParse(value))
			})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(annotationSteps)) {
		if asked, err := strconv.ParseFloat(fs.Pod.Annotations[key], 64); err == nil {
			amount := resource.NewMilliQuantity(int64(math.Round(asked*1000)), resource.DecimalSI)
			fs.lowerSize("Lower the pod's annotation", fmt.Sprintf("metadata.annotations[%q]", key), *amount, annotationSteps[key], func(pod *corev1.Pod, value string) {
				pod.Annotations[key] = value
			})
		}
	}
}

func (fs *fixSearch) lowerSize(summary, field string, asked resource.Quantity, step sizeStep, set func(pod *corev1.Pod, value string)) {
	if step.spell == nil {
		return
	}
	var fix *explain.Fix
	// The last that fits in a binary search is the largest.
	sort.Search(int(math.Ceil(asked.AsApproximateFloat64()/step.amount))-1, func(i int) bool {
		pod, value := fs.Pod.DeepCopy(), step.spell(i+1)
		set(pod, value)
		cs, valid := fs.Resized(fs.ctx, fs.Demand, pod)
		if !valid || fs.ctx.Err() != nil {
			return true
		}
		fit := fs.CheckFit(fs.ctx, cs, fs.Eligible, fs.usage)
		if fit.Verdict == explain.Fits {
			fix = &explain.Fix{Summary: summary, Node: fit.Node.Name, Changes: []explain.Change{{Field: field, Value: value}}, Move: []explain.Holding{}}
		}
		return fit.Verdict != explain.Fits
	})
	if fix != nil {
		fs.Fixes = append(fs.Fixes, *fix)
	}
}
