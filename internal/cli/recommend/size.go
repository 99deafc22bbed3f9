package recommend

import (
	"fmt"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	gibibyte = 1 << 30
	// leastPercent keeps a pod that is nearly always idle able to answer.
	leastPercent = 10
	wholePercent = 100
	// slack absorbs rounding, so that a need that just fits does fit.
	slack = 1e-6
)

// Size is a request in Kerf's words, and what it comes to on one board.
type Size struct {
	// MemoryMiB is kerf.dev/gpu-memory.
	MemoryMiB int64 `json:"memoryMiB"`
	// ComputePercent is kerf.dev/gpu-compute. It is 0 for a time-sliced share, which states none.
	ComputePercent int64 `json:"computePercent"`
	// Isolated is kerf.dev/isolation: required.
	Isolated bool `json:"isolated"`

	// Form and Profile are what serves it, and GPUs is the part of a GPU that it is charged.
	Form    gpu.Form `json:"form"`
	Profile string   `json:"profile,omitempty"`
	GPUs    float64  `json:"gpus"`

	// Devices is set if a pod has several. GPUs is then of all, and the rest of each.
	Devices int `json:"devices,omitempty"`
	// TimeSliced says that another program gives the device to several pods. GPUs is all of it if their number is not known.
	TimeSliced bool `json:"timeSliced,omitempty"`
}

// Limits are a container's, for this size.
func (s Size) Limits() corev1.ResourceList {
	limits := corev1.ResourceList{sizing.MemoryResource: *resource.NewQuantity(s.MemoryMiB*gpu.MiB, resource.BinarySI)}
	if s.ComputePercent > 0 {
		limits[sizing.ComputeResource] = *resource.NewQuantity(s.ComputePercent, resource.DecimalSI)
	}
	return limits
}

// String is short enough for a table.
func (s Size) String() string {
	if s.Devices > 1 {
		each := s
		each.Devices, each.GPUs = 0, s.GPUs/float64(s.Devices)
		return fmt.Sprintf("%d × %s", s.Devices, each)
	}
	switch {
	case s.TimeSliced && s.Form == gpu.MIG:
		return s.Profile + ", time-sliced"
	case s.TimeSliced && s.GPUs <= 1-leastSaving:
		return fmt.Sprintf("%.2g GPU, time-sliced", s.GPUs)
	case s.TimeSliced:
		return "time-sliced GPU"
	}
	memory := resource.NewQuantity(s.MemoryMiB*gpu.MiB, resource.BinarySI)
	switch s.Form {
	case gpu.Whole:
		return "whole GPU"
	case gpu.MIG:
		return s.Profile
	case gpu.MPS:
		return fmt.Sprintf("%s, %d%% share", memory, s.ComputePercent)
	}
	return fmt.Sprintf("%s share", memory)
}

// Waste is the GPU-hours that a use held beyond the size.
func (s Size) Waste(u history.Use) float64 {
	return max(0, u.Grant.Fraction()-s.GPUs) * u.Covered.Hours()
}

// need is memory in bytes, and compute as a part of a whole GPU.
type need struct{ memory, compute float64 }

func percent(part float64) int64 { return int64(math.Ceil(100*part - slack)) }

// mebibytes rounds up to a gibibyte, but not past what the device has.
func (n need) mebibytes(most int64) int64 {
	return min(max(1, int64(math.Ceil(n.memory/gibibyte-slack)))*gibibyte, most) / gpu.MiB
}

func whole(board history.Board, n need) Size {
	return Size{MemoryMiB: n.mebibytes(board.MemoryBytes), ComputePercent: wholePercent, Form: gpu.Whole, GPUs: 1}
}

// isolated is the smallest partition that covers a need, or else the whole GPU.
func isolated(board history.Board, n need) Size {
	best := whole(board, n)
	for _, p := range board.Profiles() {
		grant := board.Partition(p.Name)
		if float64(p.MemoryBytes) < n.memory || grant.Compute < n.compute-slack || grant.Fraction() >= best.GPUs {
			continue
		}
		// A request counts a partition's compute in sevenths, on any board.
		most := int64(100 * p.ComputeSlices / gpu.MostComputeSlices)
		best = Size{
			MemoryMiB: n.mebibytes(p.MemoryBytes), ComputePercent: min(most, max(leastPercent, percent(n.compute))),
			Isolated: true, Form: gpu.MIG, Profile: p.Name, GPUs: grant.Fraction(),
		}
	}
	return best
}

// limited is a share under MPS. One that would leave no room for another is the whole GPU.
func limited(board history.Board, n need) Size {
	s := Size{MemoryMiB: n.mebibytes(board.MemoryBytes), ComputePercent: max(leastPercent, percent(n.compute)), Form: gpu.MPS}
	memory := float64(s.MemoryMiB*gpu.MiB) / float64(board.MemoryBytes)
	if g := board.Model.GPU(); s.ComputePercent > wholePercent-leastPercent || 100*memory > wholePercent-leastPercent || board.Model.Name != "" && !g.HasMPSLimits() {
		return whole(board, n)
	}
	s.GPUs = gpu.Grant{Compute: float64(s.ComputePercent) / 100, Memory: memory}.Fraction()
	return s
}

// timeSliced is a share that states only its memory. It is booked the compute of the need.
func timeSliced(board history.Board, n need) Size {
	s := Size{MemoryMiB: n.mebibytes(board.MemoryBytes), Form: gpu.Shared}
	s.GPUs = gpu.Grant{Compute: n.compute, Memory: float64(s.MemoryMiB*gpu.MiB) / float64(board.MemoryBytes)}.Fraction()
	return s
}

// sizeOf is what a use had.
func sizeOf(u history.Use) Size {
	s := Size{
		MemoryMiB: u.Grant.MemoryBytes / gpu.MiB, ComputePercent: int64(math.Round(100 * u.Grant.Compute)),
		Isolated: !u.Form.Shareable(), Form: u.Form, Profile: u.Profile, GPUs: u.Grant.Fraction(),
	}
	if u.Form == gpu.Shared {
		s.ComputePercent = 0
	}
	return s
}
