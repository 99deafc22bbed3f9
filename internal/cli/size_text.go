package cli

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/plural"
)

func printSizePlan(w io.Writer, plan *size.Plan) error {
	stated := func(value int) string { return cmp.Or(measurements.IfStated(value), "-") }
	services := [][]string{{"SERVICE", "NEEDS/S", "GETS/S", "REPLICAS", "BATCH", "PROCESSES", "EACH/S", "LATENCY(ms)"}}
	for _, s := range plan.Services {
		lead := []string{oneLine(s.Name), sizeFigure(s.Rate), sizeFigure(s.ProvidedRate)}
		if len(s.Replicas) == 0 {
			services = append(services, append(lead, "none"))
		}
		for _, r := range s.Replicas {
			services = append(services, append(lead, fmt.Sprintf("%d x %s", r.Count, r.Size), stated(r.Batch), stated(r.Processes),
				sizeFigure(r.Rate), fmt.Sprintf("%s of %s", sizeFigure(r.LatencyMS), sizeFigure(s.LatencyMS))))
			lead = []string{"", "", ""}
		}
	}
	layouts := [][]string{{"GPUS", "EACH HOLDS"}}
	for _, layout := range plan.Layouts {
		layouts = append(layouts, []string{strconv.Itoa(layout.Count), layoutText(layout)})
	}
	for _, rows := range [][][]string{services, layouts} {
		if len(rows) > 1 {
			if err := printTable(w, rows); err != nil {
				return err
			}
			fmt.Fprintln(w)
		}
	}
	if mixed := plan.Mixed(); len(mixed) > 0 {
		fmt.Fprintf(w, "%s sizes, so requests must be weighted by rate. Behind a plain Service, use --routing even.\n",
			plural.Phrase(len(mixed), "service mixes", "services mix"))
	}
	verdict := good("No plan has fewer")
	if plan.LowerBound < plan.GPUs {
		verdict = caution("A plan with fewer may exist")
	}
	_, err := fmt.Fprintf(w, "%s, with %g%% headroom above each rate. %s: the lower bound is %d.\n",
		strong(plural.Count(plan.GPUs, plan.Board+" GPU")), plan.HeadroomPercent, verdict, plan.LowerBound)
	return err
}

func layoutText(layout size.Layout) string {
	if layout.Whole != "" {
		return oneLine(layout.Whole) + " (whole GPU)"
	}
	var order []size.Partition
	counts := map[size.Partition]int{}
	for _, p := range layout.Partitions {
		p.Start = 0
		if counts[p]++; counts[p] == 1 {
			order = append(order, p)
		}
	}
	var parts []string
	for _, p := range order {
		times := ""
		if counts[p] > 1 {
			times = fmt.Sprintf("%d x ", counts[p])
		}
		parts = append(parts, fmt.Sprintf("%s (%s%s)", oneLine(p.Service), times, p.Profile))
	}
	return strings.Join(parts, ", ")
}

// sizeFigure keeps one decimal, or three digits of a small number.
func sizeFigure(value float64) string {
	if value < 10 {
		return strconv.FormatFloat(value, 'g', 3, 64)
	}
	return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64)
}

func printUnserved(w io.Writer, e *size.UnservedError) error {
	text := fmt.Sprintf("%s: %v.\n", bad("No plan"), e)
	for _, u := range e.Unserved {
		text += fmt.Sprintf("  %s: %s\n", oneLine(u.Name), oneLine(u.Reason))
	}
	_, err := io.WriteString(w, text)
	return err
}
