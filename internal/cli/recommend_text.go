package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/plural"
)

func printRecommendations(w io.Writer, r *recommend.Report, kubectl string) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s to %s UTC, with %.4g%% headroom\n", r.First.Format("2006-01-02 15:04"), r.Last.Format("2006-01-02 15:04"), 100*r.Headroom)
	if sampled, window := r.Last.Sub(r.First), r.End.Sub(r.Start); sampled < window {
		fmt.Fprintf(&text, "Only these %s of the window of %s have samples.\n", recommend.Span(sampled), recommend.Span(window))
	}
	if len(r.Workloads) == 0 {
		text.WriteString("No workload held a GPU.\n")
	} else {
		fmt.Fprintf(&text, "%s held %.2f GPU-hours. Smaller requests would have freed %s.\n",
			plural.Count(len(r.Workloads), "workload"), r.HeldGPUHours, strong(fmt.Sprintf("%.2f (%.0f%%)", r.WasteGPUHours, 100*r.WasteGPUHours/max(r.HeldGPUHours, 1e-9))))
	}
	columns := []string{"WORKLOAD", "PEAK MEMORY", "USUAL COMPUTE", "HAS"}
	sized, others := [][]string{slices.Concat(columns, []string{"SHOULD HAVE", "WASTE"})}, [][]string{slices.Concat(columns, []string{"NO CHANGE, BECAUSE"})}
	for _, workload := range r.Workloads {
		compute := "-"
		if workload.UsualCompute != nil {
			compute = fmt.Sprintf("%.0f%%", 100**workload.UsualCompute)
		}
		row := []string{workloadName(workload.Object), fmt.Sprintf("%.1f GiB", float64(workload.PeakMemoryMiB)/1024), compute, oneLine(workload.Present.String())}
		switch workload.Outcome {
		case recommend.Smaller:
			sized = append(sized, append(row, good(workload.Size.String()), fmt.Sprintf("%.2f GPU-hours", workload.WasteGPUHours)))
		case recommend.Larger:
			sized = append(sized, append(row, caution(workload.Size.String()), "none: "+workload.Reason))
		default:
			others = append(others, append(row, workload.Reason))
		}
	}
	for _, rows := range [][][]string{sized, others} {
		if len(rows) > 1 {
			text.WriteString("\n")
			_ = printTable(&text, rows) // A builder takes all.
		}
	}
	if len(sized) > 1 {
		writeChanges(&text, r, kubectl)
	}
	_, err := io.WriteString(w, text.String())
	return err
}

func writeChanges(text *strings.Builder, r *recommend.Report, kubectl string) {
	fmt.Fprintf(text, "\n%s\n", recommend.Caveat)
	if !slices.Contains(r.Sources, history.FromKerf) {
		fmt.Fprintln(text, caution("The history has none of Kerf's series. Install Kerf first: without it, no pod with these requests starts."))
	}
	if slices.ContainsFunc(r.Workloads, func(w recommend.Workload) bool { return w.Patch != nil }) {
		text.WriteString("A patch replaces the workload's pods as any update does.\n")
	}
	for _, w := range r.Workloads {
		if w.Size == nil {
			continue
		}
		fmt.Fprintf(text, "\n%s\n", faint("# "+workloadName(w.Object)+": "+w.Size.String()+" on "+oneLine(w.Board)))
		if w.GuessedPods > 0 {
			fmt.Fprintf(text, "# It is taken to own %s by name alone.\n", plural.Count(w.GuessedPods, "ended pod"))
		}
		if w.Advice != "" {
			fmt.Fprintf(text, "# %s\n", oneLine(w.Advice))
		}
		// Only an object of the API server has a patch, and its names need no quoting.
		if w.Patch != nil {
			fmt.Fprintf(text, "%s patch -n %s %s/%s -p '%s'\n", kubectl, w.Namespace, strings.ToLower(w.Kind), w.Name, w.Patch)
		}
	}
}

func workloadName(o history.Object) string {
	return oneLine(o.Namespace + "/" + strings.ToLower(o.Kind) + "/" + o.Name)
}
