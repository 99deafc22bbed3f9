package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/measure"
	"github.com/kerf-gpu/kerf/internal/cli/measure/load"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// measureProgress writes to standard error. A bar that cannot be drawn is no reason to stop.
type measureProgress struct {
	command *cobra.Command
	bar     *progressbar.ProgressBar
}

func (p *measureProgress) Note(text string) {
	p.clear()
	p.command.PrintErrln(oneLine(text))
}

func (p *measureProgress) Doing(done, all int, activity string) {
	if p.bar == nil {
		// How many steps a search takes is not known, so this is a spinner.
		p.bar = newProgressBar(p.command.ErrOrStderr(), activity, -1)
	}
	p.bar.Describe(fmt.Sprintf("%d of %d, %s", done+1, all, oneLine(activity)))
}

func (p *measureProgress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
	}
}

var beyondRate = map[load.Verdict]string{
	load.Late: "answers are late", load.Errors: "requests fail", load.Queue: "the queue grows", load.Generator: "not known", load.Unsteady: "not known",
}

func printMeasurements(w io.Writer, r *measure.Report) error {
	o := r.Objective
	goal, latency := fmt.Sprintf("are answered within %g ms", o.LatencyMS), "LATENCY"
	if o.FirstToken {
		goal, latency = fmt.Sprintf("get a first token within %g ms", o.LatencyMS), "FIRST TOKEN"
	}
	if o.WholeLatencyMS > 0 {
		goal += fmt.Sprintf(" and end within %g ms", o.WholeLatencyMS)
	}
	fmt.Fprintf(w, "One replica of %s on %s, while %g%% of requests %s:\n\n", strong(oneLine(r.Service)), oneLine(r.Board), o.Percentile, goal)

	served := slices.DeleteFunc(slices.Clone(r.Results), func(result measure.Result) bool { return result.RatePerSecond == 0 })
	heading, costOf := "COST PER 1,000", func(result measure.Result) float64 { return *result.CostPerThousand }
	if len(served) == 0 || slices.ContainsFunc(served, func(result measure.Result) bool { return result.CostPerThousand == nil }) {
		heading, costOf = "GPU-SECONDS PER 1,000", func(result measure.Result) float64 { return result.GPUSecondsPerThousand }
	}
	rows := [][]string{{"SIZE", "GOOD REQUESTS/S", fmt.Sprintf("P%g %s", o.Percentile, latency), heading, "WITH MORE LOAD"}}
	var notes []string
	saved := 0
	for _, result := range r.Results {
		label := result.Label()
		if result.Measured {
			saved++
		}
		if result.RatePerSecond == 0 {
			rows, notes = append(rows, []string{label, bad("none"), "-", "-", "-"}), append(notes, label+": "+oneLine(result.Problem))
			continue
		}
		rate := strconv.FormatFloat(result.RatePerSecond, 'f', -1, 64)
		switch result.Limit {
		case load.Unsteady:
			rate = caution("at least " + rate)
			notes = append(notes, label+": higher rates held while lower ones broke, so the replica may bear more. Measure on a quieter node, or with a longer --step.")
		case load.Generator:
			rate = caution("at least " + rate)
			notes = append(notes, fmt.Sprintf("%s: the load generator could not send more on time, so the replica may bear more. It needs free CPU, and stops at %d a second.", label, load.MaxRate))
		}
		rows = append(rows, []string{label, rate, threeDigits(result.LatencyMS) + " ms", threeDigits(costOf(result)), beyondRate[result.Limit]})
	}
	if err := printTable(w, rows); err != nil {
		return err
	}
	if len(served) > 1 {
		cheapest := slices.MinFunc(served, func(a, b measure.Result) int { return cmp.Compare(costOf(a), costOf(b)) })
		notes = append(notes, "Cheapest for each request, when kept busy: "+good(cheapest.Label())+".")
	}
	if r.Simulated {
		notes = append(notes, caution("The server is simulated: these figures are not a real model's."))
	}
	if saved > 0 {
		notes = append(notes, fmt.Sprintf("Saved %s in %s, for kerf size.", plural.Count(saved, "row"), oneLine(r.File)))
	}
	fmt.Fprintln(w)
	for _, note := range notes {
		fmt.Fprintln(w, note)
	}
	return nil
}

// threeDigits shows a cost far below a cent, and never an exponent.
func threeDigits(value float64) string {
	if value <= 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', max(0, 2-int(math.Floor(math.Log10(value)))), 64)
}
