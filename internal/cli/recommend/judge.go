// Package recommend says what a workload should ask for, from what it used (judge.go),
// and how to change it (patch.go). It reads nothing itself.
package recommend

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// leastSaving is the part of a workload's present size that is worth a restart.
const leastSaving = 0.1

// Options are the user's choices.
type Options struct {
	// Headroom is added to peak memory and usual compute: 0.2 is a fifth more.
	Headroom float64
	// MinHistory is the least time in which a workload must have run.
	MinHistory time.Duration
	// AllowSharing lets a pod that has a whole GPU or a partition get a share, unless it requires isolation.
	AllowSharing bool
}

// DefaultOptions are the flags' defaults.
func DefaultOptions() Options { return Options{Headroom: 0.2, MinHistory: 24 * time.Hour} }

// Outcome is the kind of a verdict.
type Outcome string

// The outcomes. Only the first two have a size.
const (
	Smaller          Outcome = "smaller"
	Larger           Outcome = "larger"
	Keep             Outcome = "keep"
	TooLittleHistory Outcome = "tooLittleHistory"
	FillsMemory      Outcome = "fillsMemory"
	// NotJudged is for several GPUs in a pod, and for figures that are missing or not the pod's own.
	NotJudged Outcome = "notJudged"
)

// Verdict is what a workload's history says about its request.
type Verdict struct {
	Outcome Outcome `json:"outcome"`
	// Reason is a phrase for the user.
	Reason string `json:"reason"`
	// Board is the product on which the sizes are reckoned.
	Board   string `json:"board"`
	Present Size   `json:"present"`
	// Size is for each pod.
	Size *Size `json:"size,omitempty"`
	// WasteGPUHours is what its pods held in the window beyond Size.
	WasteGPUHours float64 `json:"wasteGPUHours"`
	// LackingHours is how much longer it must run, with TooLittleHistory.
	LackingHours float64 `json:"lackingHours,omitempty"`
}

// Judge depends on nothing but its arguments.
func Judge(w *history.Workload, request Request, options Options) Verdict {
	latest := w.Uses[len(w.Uses)-1]
	board := boardOf(w)
	present := presentSize(latest, board, request)
	if latest.Unattributed && request.MemoryMiB == 0 || request.Sliced && latest.Form == gpu.Whole {
		present.TimeSliced, present.Isolated = true, false
	}
	if devices := w.Devices(); devices > 1 {
		present.Devices, present.GPUs = devices, present.GPUs*float64(devices)
	}
	v := Verdict{Board: board.Product, Present: present}
	if v.Outcome, v.Reason = obstacle(w, board, request, options); v.Outcome != "" {
		if v.Outcome == TooLittleHistory {
			v.LackingHours = (options.MinHistory - w.Covered()).Hours()
		}
		return v
	}

	has := need{float64(present.MemoryMiB * gpu.MiB), computeOf(present, board, latest)}
	usual, measured := w.Usual()
	// Compute that is pinned, unmeasured or not limited says nothing of what is needed, so it stays.
	pinned := usual.Saturated
	needWith := func(headroom float64) need {
		n := need{float64(w.PeakMemoryBytes()) * (1 + headroom), usual.UsualCompute * (1 + headroom)}
		if !measured || pinned || present.Form == gpu.Shared {
			n.compute = has.compute
		}
		return n
	}
	fit := limited
	switch {
	case present.Form == gpu.Shared:
		fit = timeSliced
	case request.Isolated || present.Isolated && !options.AllowSharing:
		fit = isolated
	}
	size := fit(board, needWith(options.Headroom))
	saves := func(s Size) bool { return s.GPUs <= present.GPUs*(1-leastSaving) }
	// Half the headroom may be used up before a workload is told to grow.
	tight := needWith(options.Headroom / 2)
	short := tight.memory > has.memory && size.MemoryMiB > present.MemoryMiB || tight.compute > has.compute+slack
	switch {
	case size.MemoryMiB == request.MemoryMiB && size.ComputePercent == request.ComputePercent:
		v.Outcome, v.Reason = Keep, "it asks for the right size"
	case short && present.Form != gpu.Whole:
		v.Outcome, v.Size, v.Reason = Larger, &size, "it is close to its limit"
	case saves(size):
		v.Outcome, v.Size, v.Reason = Smaller, &size, "it uses less than it holds"
		for _, u := range w.Uses {
			v.WasteGPUHours += size.Waste(u)
		}
	case pinned:
		v.Outcome, v.Reason = Keep, "its compute is fully used"
	case !measured && (present.Form == gpu.Whole || present.Form != gpu.Shared && saves(fit(board, need{memory: needWith(options.Headroom).memory}))):
		v.Outcome, v.Reason = NotJudged, "its compute was not measured"
	default:
		v.Outcome, v.Reason = Keep, "no smaller size covers it"
		if share := limited(board, needWith(options.Headroom)); present.Isolated && !request.Isolated && saves(share) {
			v.Reason = fmt.Sprintf("%s; --allow-sharing gives a %s", noPartition(board), share)
		} else if request.Isolated {
			v.Reason = noPartition(board)
		}
	}
	return v
}

func noPartition(board history.Board) string {
	switch {
	case board.Model.Name == "":
		return "no partitions of its board are known"
	case len(board.Profiles()) == 0:
		return "its board has no MIG"
	}
	return "no smaller partition covers it"
}

// obstacle returns no outcome if the history can be judged.
func obstacle(w *history.Workload, board history.Board, request Request, options Options) (Outcome, string) {
	const measure = "whatever memory it gets; use kerf measure"
	filler := request.Filler
	if w.ServesVLLM {
		filler = cmp.Or(filler, vLLM)
	}
	switch covered := w.Covered(); {
	case filler != "":
		return FillsMemory, filler + " fills " + measure
	case request.Several || w.Devices() > 1:
		return NotJudged, "its pods have several GPUs, or several containers with one"
	case slices.ContainsFunc(w.Uses, func(u history.Use) bool { return u.Unattributed }) || request.Sliced && w.Uses[len(w.Uses)-1].Form == gpu.Whole:
		return NotJudged, "its GPU is time-sliced, so the figures are not its own"
	case covered < options.MinHistory:
		return TooLittleHistory, fmt.Sprintf("it ran for %s of the window, and needs %s more", Span(covered), Span(options.MinHistory-covered))
	case board.MemoryBytes == 0:
		return NotJudged, "the memory of its board is not known"
	case looksFilled(w, options.Headroom):
		return FillsMemory, "it seems to fill " + measure
	}
	return "", ""
}

// boardOf returns the board on which the workload ran longest, of those that hold its peak.
func boardOf(w *history.Workload) history.Board {
	peak, times := w.PeakMemoryBytes(), map[string]time.Duration{}
	for _, u := range w.Uses {
		times[u.Board.Product] += u.Covered
	}
	return slices.MaxFunc(w.Uses, func(a, b history.Use) int {
		return cmp.Or(cmp.Compare(min(a.Board.MemoryBytes, peak), min(b.Board.MemoryBytes, peak)), cmp.Compare(times[a.Board.Product], times[b.Board.Product]))
	}).Board
}

// presentSize is the latest pod's, unless the request has been changed since to one that its device would not serve.
func presentSize(latest history.Use, board history.Board, request Request) Size {
	had := sizeOf(latest)
	if request.MemoryMiB == 0 || board.MemoryBytes == 0 {
		return had
	}
	n := need{float64(request.MemoryMiB * gpu.MiB), float64(request.ComputePercent) / 100}
	var s Size
	switch {
	case request.ComputePercent == wholePercent:
		s = whole(board, n)
	case request.Isolated || had.Form == gpu.MIG && isolated(board, n).Profile == had.Profile:
		s = isolated(board, n)
	case request.ComputePercent > 0:
		s = Size{MemoryMiB: request.MemoryMiB, ComputePercent: request.ComputePercent, Form: gpu.MPS}
		s.GPUs = gpu.Grant{Compute: n.compute, Memory: n.memory / float64(board.MemoryBytes)}.Fraction()
		return s
	case had.Form == gpu.Shared:
		s = timeSliced(board, need{n.memory, latest.Grant.Compute})
		s.MemoryMiB = request.MemoryMiB
		return s
	default:
		return had
	}
	return sizeOf(history.Use{Form: s.Form, Profile: s.Profile, Grant: board.Partition(s.Profile)})
}

// computeOf is the part of a GPU's compute that a size has.
func computeOf(s Size, board history.Board, latest history.Use) float64 {
	switch s.Form {
	case gpu.MIG:
		return board.Partition(s.Profile).Compute
	case gpu.Shared:
		return latest.Grant.Compute
	}
	return float64(s.ComputePercent) / 100
}

// Span writes a length of time as people say it, to the minute.
func Span(d time.Duration) string {
	switch {
	case d < time.Minute:
		return d.Round(time.Second).String()
	case d >= 48*time.Hour:
		return strings.TrimSuffix(fmt.Sprintf("%.1f", d.Hours()/24), ".0") + "d"
	case d.Round(time.Minute)%time.Hour == 0:
		return fmt.Sprintf("%.0fh", d.Hours())
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}
