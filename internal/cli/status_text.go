package cli

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/fatih/color"

	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

const (
	mostHolders       = 3
	mostAttentionRows = 10
)

var (
	gpuHeader = []string{"NODE", "GPU", "MODEL", "SLICES", "FORM", "ALLOC", "BUSY", "HEALTH", "HOLDERS"}
	fills     = map[status.Fill]func(...any) string{
		status.FillOwn: good, status.FillShared: color.New(color.FgCyan).SprintFunc(), status.FillFree: faint, status.FillStranded: bad,
		status.FillUnavailable: caution,
	}
	partitionLabel = color.New(color.FgGreen, color.ReverseVideo).SprintFunc()
)

// gpuOnNode is a GPU with its node.
type gpuOnNode struct {
	status.GPUSummary
	node *status.Node
}

func gpusOf(o *status.Overview) (gpus []gpuOnNode) {
	for i, node := range o.Nodes {
		for _, g := range node.GPUs {
			gpus = append(gpus, gpuOnNode{g, &o.Nodes[i]})
		}
	}
	return gpus
}

func printGPUs(w io.Writer, o *status.Overview) error {
	if err := printGPURows(w, gpusOf(o)); err != nil {
		return err
	}
	fmt.Fprintln(w)
	return printTotals(w, o)
}

func printGPURows(w io.Writer, gpus []gpuOnNode) error {
	rows := [][]string{gpuHeader}
	var problems []string
	legend := []status.Fill{status.FillOwn, status.FillShared, status.FillFree, status.FillStranded}
	if slices.ContainsFunc(gpus, func(g gpuOnNode) bool { return g.Unavailable > 0 }) {
		legend = append(legend, status.FillUnavailable)
	}
	for _, g := range gpus {
		for _, notice := range g.node.Notices {
			if line := fmt.Sprintf("%s: %s\n", g.node.Name, oneLine(notice)); !slices.Contains(problems, line) {
				problems = append(problems, line)
			}
		}
		rows = append(rows, []string{
			g.node.Name, g.Number(), oneLine(status.Model(g.Product)), g.Bar(paint), formOf(g.GPUSummary),
			percentOf(&g.Allocated), percentOf(g.Utilization), healthOf(g), holdersOf(g.GPUSummary),
		})
		for _, problem := range g.Troubles() {
			problems = append(problems, fmt.Sprintf("%s GPU %s: %s\n", g.node.Name, g.Number(), oneLine(problem)))
		}
	}
	if err := printTable(w, rows); err != nil {
		return err
	}
	var keys []string
	for _, fill := range legend {
		keys = append(keys, fills[fill](string(fill))+" "+fill.Name())
	}
	_, err := fmt.Fprintf(w, "%s\n%s", strings.Join(keys, "  "), strings.Join(problems, ""))
	return err
}

func printTotals(w io.Writer, o *status.Overview) error {
	columns := func(before []string, unavailable string, after ...string) []string {
		if o.Totals.Unavailable > 0 {
			before = append(before, unavailable)
		}
		return append(before, after...)
	}
	row := func(name string, t status.Totals) []string {
		part := func(gpus float64) string { return fmt.Sprintf("%.2f (%.0f%%)", gpus, 100*gpus/float64(t.GPUs)) }
		busy := "?"
		if t.Busy != nil {
			busy = part(*t.Busy)
		}
		return columns([]string{name, strconv.Itoa(t.GPUs), part(t.Allocated), busy, part(t.Free), part(t.Stranded)},
			part(t.Unavailable), strconv.Itoa(t.Empty), strconv.Itoa(t.Unhealthy))
	}
	rows := [][]string{columns([]string{"MODEL", "GPUS", "ALLOCATED", "BUSY", "FREE", "STRANDED"}, "UNAVAILABLE", "EMPTY", "UNHEALTHY")}
	for _, product := range o.Products {
		rows = append(rows, row(oneLine(status.Model(product.Name)), product.Totals))
	}
	if len(o.Products) > 1 {
		rows = append(rows, row(strong("Total"), o.Totals))
	}
	if t := o.Totals; t.Busy != nil && t.Unmeasured > 0 {
		inUse := slices.DeleteFunc(gpusOf(o), func(g gpuOnNode) bool { return len(g.Holders) == 0 })
		rows = append(rows, []string{fmt.Sprintf("Busy leaves out the GPUs in use that gave no figure: %d of %d.", t.Unmeasured, len(inUse))})
	}
	if err := printTable(w, rows); err != nil {
		return err
	}
	return printQuotas(w, o.Quotas)
}

func printQuotas(w io.Writer, quotas []status.Quota) error {
	if len(quotas) == 0 {
		return nil
	}
	gpus := func(amount float64) string { return fmt.Sprint(quota.Rounded(amount)) }
	rows := [][]string{{"QUOTA", "LIMIT", "GUARANTEED", "USED", "BORROWED", "WAITING"}}
	for _, q := range quotas {
		guaranteed, waiting := "-", "?"
		if q.Guaranteed != nil {
			guaranteed = gpus(*q.Guaranteed)
		}
		if q.Waiting != nil {
			waiting = fmt.Sprint(*q.Waiting)
		}
		rows = append(rows, []string{oneLine(q.Name), gpus(q.Limit), guaranteed, ifKnown(q.Used, gpus), ifKnown(q.Borrowed, gpus), waiting})
	}
	fmt.Fprintln(w)
	return printTable(w, rows)
}

func printSummary(w io.Writer, o *status.Overview) error {
	if err := printTotals(w, o); err != nil {
		return err
	}
	fmt.Fprintln(w)
	if err := printNodeMap(w, o.Nodes); err != nil {
		return err
	}
	// A full MIG layout often strands a sliver, which nobody can act on.
	const sliver = 0.1
	attention := slices.DeleteFunc(gpusOf(o), func(g gpuOnNode) bool { return g.Health == status.Healthy && g.Stranded+g.Unavailable < sliver })
	urgency := map[status.Health]int{status.Faulty: 2, status.Unknown: 1}
	slices.SortStableFunc(attention, func(a, b gpuOnNode) int {
		return cmp.Or(cmp.Compare(urgency[b.Health], urgency[a.Health]), cmp.Compare(b.Stranded+b.Unavailable, a.Stranded+a.Unavailable))
	})
	if shown := min(len(attention), mostAttentionRows); shown > 0 {
		fmt.Fprintf(w, "\nUnhealthy, unavailable or most stranded, %d of %d:\n", shown, len(attention))
		if err := printGPURows(w, attention[:shown]); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(w, "\nName nodes, or add --all, to see each GPU.")
	return err
}

// printNodeMap draws each node as one character.
func printNodeMap(w io.Writer, nodes []status.Node) error {
	const group = 10
	levels := []rune("▁▂▃▄▅▆▇█")
	perRow := 50
	if len(nodes) > 500 {
		perRow = 100
	}
	var rows [][]string
	for line := range slices.Chunk(nodes, perRow) {
		var cells strings.Builder
		for i, node := range line {
			if i > 0 && i%group == 0 {
				cells.WriteByte(' ')
			}
			switch t := node.Totals; {
			case t.Unhealthy > 0:
				cells.WriteString(bad("!"))
			case t.Unavailable > 0:
				cells.WriteString(caution(string(status.FillUnavailable)))
			case t.Empty == t.GPUs:
				cells.WriteString(faint("·"))
			default:
				cells.WriteString(good(string(levels[min(len(levels)-1, int(t.Allocated/float64(t.GPUs)*float64(len(levels))))])))
			}
		}
		rows = append(rows, []string{line[0].Name, cells.String()})
	}
	fmt.Fprintf(w, "%d nodes by name: %s empty, %s to %s allocated, %s wholly or partly unavailable, %s unhealthy\n",
		len(nodes), faint("·"), good("▁"), good("█"), caution(string(status.FillUnavailable)), bad("!"))
	return printTable(w, rows)
}

func paint(segment status.Segment, cells string) string {
	rest, labelled := strings.CutPrefix(cells, segment.Label())
	if !labelled || segment.Label() == "" || segment.Holder == nil {
		return fills[segment.Fill](cells)
	}
	return partitionLabel(segment.Label()) + fills[segment.Fill](rest)
}

func formOf(g status.GPUSummary) string {
	if g.Form == gpu.Whole {
		return "whole"
	}
	if len(g.Foreign) > 0 {
		return string(gpu.MIG)
	}
	return cmp.Or(oneLine(string(g.Form)), "-")
}

func percentOf(ratio *float64) string {
	return ifKnown(ratio, func(r float64) string { return fmt.Sprintf("%.0f%%", 100*r) })
}

func healthOf(g gpuOnNode) string {
	var notes []string
	for _, taint := range g.UnexplainedTaints() {
		notes = append(notes, path.Base(taint))
	}
	if len(g.Unusable) > 0 {
		notes = append(notes, "unusable foreign partition")
	}
	notes = append(notes, g.node.Obstacles...)
	switch {
	case g.Drained && len(g.Holders) > 0:
		notes = append(notes, "draining")
	case g.Drained:
		notes = append(notes, "drained")
	case g.WithheldBy != "":
		notes = append(notes, "withheld by "+oneLine(g.WithheldBy))
	case g.Unreadable:
		notes = append(notes, "unreadable")
	case !g.Offered:
		notes = append(notes, "not offered")
	}
	switch text := strings.Join(notes, ", "); {
	case g.Health == status.Faulty:
		return bad(text)
	case text != "":
		return caution(text)
	}
	return "ok"
}

func holdersOf(g status.GPUSummary) string {
	names := g.HolderNames()
	if more := len(names) - mostHolders; more > 0 {
		names = append(names[:mostHolders], fmt.Sprintf("+%d", more))
	}
	if len(g.Foreign) > 0 {
		names = append(names, "("+plural.Count(len(g.Foreign), "foreign partition")+")")
	}
	return strings.Join(names, ", ")
}
