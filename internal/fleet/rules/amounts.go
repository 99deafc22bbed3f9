package rules

import (
	"fmt"
	"maps"
	"math"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	// leastMemory, in bytes, is too little to use, and more than any GPU has in MiB.
	leastMemory = 1e6
	// mostGibibytes divides the numbers that were likely meant as GiB from those meant as MiB.
	mostGibibytes = 200
)

// CheckAmounts refuses amounts that are in the wrong unit. The scheduler would
// round them up to the least that a device gives, without a word.
func (r Request) CheckAmounts(form gpu.Form) error {
	var errs []error
	amounts := ptr.Deref(r.Capacity, resourceapi.CapacityRequirements{}).Requests
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		amount := amounts[name]
		if fault := faultOf(name, amount.AsApproximateFloat64(), form); fault != "" {
			errs = append(errs, field.Invalid(r.amountPath(name), field.OmitValueType{}, fault))
		}
	}
	return utilerrors.NewAggregate(errs)
}

func faultOf(name resourceapi.QualifiedName, amount float64, form gpu.Form) string {
	// A quantity such as 1.1k has no exact float.
	thousandths := math.Round(amount * 1000)
	whole := math.Mod(thousandths, 1000) == 0
	switch {
	case name != gpu.MemoryCapacity && name != gpu.ComputeCapacity:
		if !whole {
			return "it counts whole units; round it up"
		}
	case amount <= 0:
		if form == gpu.MPS {
			return "an MPS share has no unlimited amount; state a limit above 0"
		}
	case name == gpu.MemoryCapacity:
		return MemoryFault(amount)
	case !whole || amount > gpu.WholeCompute:
		return fmt.Sprintf("compute counts whole thousandths of a GPU, up to 1000; write a number such as %.0f", computeMeant(amount))
	}
	return ""
}

// MemoryFault is empty unless some bytes are so few that their unit must be missing.
func MemoryFault(bytes float64) string {
	if bytes <= 0 || bytes >= leastMemory {
		return ""
	}
	thousandths := math.Round(bytes * 1000)
	return "memory counts bytes, and this is under a megabyte; write a unit, as in " + memoryMeant(thousandths, math.Mod(thousandths, 1000) == 0)
}

// memoryMeant reads 512m and 0.512, which the API server cannot tell apart, as 512Mi.
func memoryMeant(thousandths float64, whole bool) string {
	switch amount := thousandths / 1000; {
	case !whole:
		return fmt.Sprintf("%.0fMi", thousandths)
	case amount <= mostGibibytes:
		return fmt.Sprintf("%.0fGi", amount)
	default:
		return fmt.Sprintf("%.0fMi", amount)
	}
}

// computeMeant reads 0.5 as a fraction, and 12.5 as a percentage.
func computeMeant(amount float64) float64 {
	if amount < 1 {
		return math.Round(amount * gpu.WholeCompute)
	}
	return min(math.Round(amount*gpu.WholeCompute/100), gpu.WholeCompute)
}

// require refuses an MPS share without an amount, since a default that nobody chose would be its limit.
func (r Request) require(name resourceapi.QualifiedName, example string) error {
	if _, stated := ptr.Deref(r.Capacity, resourceapi.CapacityRequirements{}).Requests[name]; !stated {
		return field.Required(r.amountPath(name), "an MPS share must state its limit, such as "+example)
	}
	return nil
}

func (r Request) amountPath(name resourceapi.QualifiedName) *field.Path {
	return r.path.Child("capacity", "requests").Key(string(name))
}
