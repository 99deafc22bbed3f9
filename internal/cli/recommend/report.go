package recommend

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Caveat is stated beside the sizes.
const Caveat = "Utilisation counts the time that a GPU works, so each request may take longer on a smaller size. For a latency objective, use kerf measure."

// Report is the result of kerf recommend.
type Report struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// First and Last are when the samples begin and end.
	First           time.Time        `json:"first"`
	Last            time.Time        `json:"last"`
	Sources         []history.Source `json:"sources"`
	Headroom        float64          `json:"headroom"`
	MinHistoryHours float64          `json:"minHistoryHours"`
	// The hours are the sums of the workloads'.
	HeldGPUHours  float64 `json:"heldGPUHours"`
	WasteGPUHours float64 `json:"wasteGPUHours"`
	// Workloads begin with those that have a size: the too small, and then the most wasteful.
	Workloads []Workload `json:"workloads"`
	Warnings  []string   `json:"warnings"`
}

// Workload is what one used, and the verdict.
type Workload struct {
	history.Object
	Pods int `json:"pods"`
	// GuessedPods are counted in by their names alone.
	GuessedPods   int     `json:"guessedPods,omitempty"`
	HistoryHours  float64 `json:"historyHours"`
	HeldGPUHours  float64 `json:"heldGPUHours"`
	PeakMemoryMiB int64   `json:"peakMemoryMiB"`
	// UsualCompute is a part of a whole GPU, and nil if it was not measured.
	UsualCompute *float64 `json:"usualCompute"`
	Verdict
	// Patch is for kubectl patch. Advice says what to do without one, or besides.
	Patch  json.RawMessage `json:"patch,omitempty"`
	Advice string          `json:"advice,omitempty"`
}

// Build judges every workload of a history.
func Build(h *history.History, live *history.Live, options Options) *Report {
	r := &Report{
		Start: h.Start, End: h.End, First: h.First, Last: h.Last, Sources: h.Sources, Headroom: options.Headroom, MinHistoryHours: options.MinHistory.Hours(),
		Workloads: []Workload{}, Warnings: append(append([]string{}, live.Warnings...), h.Warnings...),
	}
	for i := range h.Workloads {
		past := &h.Workloads[i]
		w := Workload{
			Object: past.Object, Pods: past.Pods(), GuessedPods: past.GuessedPods, HistoryHours: round(past.Covered().Hours()), HeldGPUHours: round(past.HeldGPUHours()),
			PeakMemoryMiB: (past.PeakMemoryBytes() + gpu.MiB - 1) / gpu.MiB, Verdict: Judge(past, LiveRequest(past, live), options),
		}
		if usual, measured := past.Usual(); measured {
			w.UsualCompute = new(round(usual.UsualCompute))
		}
		if w.WasteGPUHours = round(w.WasteGPUHours); w.Size != nil {
			w.addPatch(live)
		}
		r.Workloads = append(r.Workloads, w)
		r.HeldGPUHours, r.WasteGPUHours = round(r.HeldGPUHours+w.HeldGPUHours), round(r.WasteGPUHours+w.WasteGPUHours)
	}
	order := []Outcome{Larger, Smaller, FillsMemory, Keep, TooLittleHistory, NotJudged}
	slices.SortStableFunc(r.Workloads, func(a, b Workload) int {
		return cmp.Or(slices.Index(order, a.Outcome)-slices.Index(order, b.Outcome), cmp.Compare(b.WasteGPUHours, a.WasteGPUHours), cmp.Compare(b.HeldGPUHours, a.HeldGPUHours))
	})
	return r
}

func round(x float64) float64 { return math.Round(x*1e4) / 1e4 }

// Count is the number of workloads with an outcome.
func (r *Report) Count(outcome Outcome) (n int) {
	for _, w := range r.Workloads {
		if w.Outcome == outcome {
			n++
		}
	}
	return n
}

// LiveRequest reads the workload's template, or else its latest pod that still exists.
func LiveRequest(w *history.Workload, live *history.Live) Request {
	if template := live.Templates[w.Object]; template != nil {
		return RequestOf(template)
	}
	for _, u := range slices.Backward(w.Uses) {
		if pod := live.Pods[history.Object{Namespace: w.Namespace, Kind: history.KindPod, Name: u.Pod}]; pod != nil {
			return RequestOfPod(pod)
		}
	}
	return Request{}
}

func (w *Workload) addPatch(live *history.Live) {
	byHand := func(why, where string) { w.Advice = fmt.Sprintf("%s. %s, ask for %s.", why, where, w.Size.Words()) }
	template := live.Templates[w.Object]
	switch controller, controlled := live.Controller(w.Object); {
	case live.Lacks(w.Object):
		byHand("It no longer exists", "If it runs again")
	case controlled:
		byHand(fmt.Sprintf("The %s %s would undo a patch", controller.Kind, controller.Name), "There")
	case w.Kind == history.KindPod && !live.Has(w.Object):
		byHand("Its owner is not known", "In its manifest")
	case w.Kind == history.KindPod || w.Kind == "Job":
		byHand(fmt.Sprintf("A %s's request cannot change", w.Kind), "When you create it again")
	case template == nil && live.Has(w.Object):
		w.Advice = "It no longer asks for a GPU."
	case template == nil:
		byHand("Its template was not read", "In its manifest")
	default:
		patch, replaced, err := Patch(w.Kind, template, *w.Size)
		if w.Patch = patch; err != nil {
			byHand("There is no patch, as "+err.Error(), "In place of its GPU")
		} else if replaced != "" {
			w.Advice = fmt.Sprintf("The patch replaces the claim template %s, with any selectors, settings and other devices in it.", replaced)
		}
	}
}

// Words are the size as a manifest has it.
func (s Size) Words() string {
	limits := s.Limits()
	words := []string{fmt.Sprintf("%s: %s", sizing.MemoryResource, new(limits[sizing.MemoryResource]))}
	if s.ComputePercent > 0 {
		words = append(words, fmt.Sprintf("%s: %d", sizing.ComputeResource, s.ComputePercent))
	}
	if s.Isolated {
		return strings.Join(words, " and ") + ", with the annotation " + sizing.IsolationKey + ": required"
	}
	return strings.Join(words, " and ")
}
