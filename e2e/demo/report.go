package demo

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	screenWidth  = 110
	glimpseLines = 12
	barsPerRow   = 2
)

// figures are the rows under the bars.
var figures = []struct {
	label string
	of    func(outcome) string
}{
	{"Pods running", func(o outcome) string { return strconv.Itoa(o.running) }},
	{"Pods pending", func(o outcome) string {
		return strings.TrimSuffix(fmt.Sprintf("%d: %s", len(o.pending), strings.Join(o.pending, ", ")), ": ")
	}},
	{"GPUs allocated", func(o outcome) string {
		return fmt.Sprintf("%.1f of %d", o.status.Totals.Allocated, o.status.Totals.GPUs)
	}},
	{"GPUs cut or shared", func(o outcome) string {
		return o.countGPUs(func(g status.GPUSummary) bool { return g.Form == gpu.MIG || g.Form.Shareable() })
	}},
	{"GPUs left whole", func(o outcome) string { return o.countGPUs(isEmpty) }},
	{"Nodes left whole", func(o outcome) string {
		return strconv.Itoa(count(o.status.Nodes, func(n status.Node) bool { return count(n.GPUs, isEmpty) == len(n.GPUs) }))
	}},
}

func isEmpty(g status.GPUSummary) bool { return len(g.Holders) == 0 }

func (o outcome) countGPUs(match func(status.GPUSummary) bool) string {
	total := 0
	for _, node := range o.status.Nodes {
		total += count(node.GPUs, match)
	}
	return strconv.Itoa(total)
}

func count[T any](list []T, match func(T) bool) (n int) {
	for _, item := range list {
		if match(item) {
			n++
		}
	}
	return n
}

// bars returns the rows that draw the GPUs, and the name of each node beside its first.
func (o outcome) bars() (labels, rows []string) {
	for _, node := range o.status.Nodes {
		label := node.Name
		for gpus := range slices.Chunk(node.GPUs, barsPerRow) {
			var row []string
			for _, g := range gpus {
				row = append(row, "["+g.Bar(nil)+"]")
			}
			labels, rows, label = append(labels, label), append(rows, strings.Join(row, " ")), ""
		}
	}
	return labels, rows
}

func sideBySide(left, right outcome) string {
	var text strings.Builder
	row := func(label, left, right string) { fmt.Fprintf(&text, "%-21s%-43s%s\n", label, left, right) }
	row("", left.scheduler, right.scheduler)
	labels, leftBars := left.bars()
	_, rightBars := right.bars()
	for i := range min(len(leftBars), len(rightBars)) {
		row(labels[i], leftBars[i], rightBars[i])
	}
	fmt.Fprintf(&text, "%21sA bar is a GPU: %c held, 3g%[2]c a partition, %c shared, %c free, %c stranded\n\n", "",
		status.FillOwn, status.FillShared, status.FillFree, status.FillStranded)
	for _, figure := range figures {
		row(figure.label, figure.of(left), figure.of(right))
	}
	return text.String()
}

// glimpse quotes as much of a text as the screen has room for.
func glimpse(text string) string {
	lines := strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	if len(lines) > glimpseLines {
		lines = append(lines[:glimpseLines-1], "…")
	}
	var quote strings.Builder
	for _, line := range lines {
		cells := []rune("  " + line)
		if len(cells) > screenWidth {
			cells = append(cells[:screenWidth-1], '…')
		}
		fmt.Fprintln(&quote, string(cells))
	}
	return quote.String()
}
