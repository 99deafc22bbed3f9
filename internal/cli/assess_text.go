package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/assess"
	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/status"
)

func printAssessment(w io.Writer, r *assess.Report) error {
	var text strings.Builder
	fmt.Fprintf(&text, "%s\n%s\n", strong(oneLine(r.Headline())), r.Summary())
	for _, rows := range [][][]string{assessedPlans(r), assessedBoards(r), assessedWaste(r)} {
		if len(rows) > 1 {
			text.WriteString("\n")
			_ = printTable(&text, rows) // A builder does not fail.
		}
	}
	text.WriteString("\nThis assumes:\n")
	for _, assumption := range r.Assumptions {
		fmt.Fprintln(&text, "-", oneLine(assumption))
	}
	text.WriteString("\n")
	if r.Use == nil {
		text.WriteString("For the work done, right-sizing and the workloads that waste most, give --prometheus a server with dcgm-exporter's metrics.\n")
	}
	if r.Today.CostPerMonth == nil {
		text.WriteString("For money, give --prices a CSV file with the columns model and price, for one GPU and hour.\n")
	}
	text.WriteString("For a page with charts, add -o assessment.html.\n")
	_, err := io.WriteString(w, text.String())
	return err
}

// cellsIf leaves out columns that no row has a figure for.
func cellsIf(wanted bool, cells ...string) []string {
	if wanted {
		return cells
	}
	return nil
}

func assessedMoney(r *assess.Report, m *cost.Money) string {
	if m == nil {
		return "-"
	}
	return oneLine(r.Money(*m))
}

func assessedPlans(r *assess.Report) [][]string {
	priced := r.Today.CostPerMonth != nil
	rows := [][]string{append([]string{"", "NODES", "GPUS", "ALLOCATED"}, cellsIf(priced, "COST/MONTH", "SAVED/MONTH")...)}
	for _, s := range r.Steps() {
		rows = append(rows, append([]string{s.Name, assess.Number(s.Nodes), assess.Number(s.GPUs), assess.Number(s.AllocatedGPUs)},
			cellsIf(priced, assessedMoney(r, s.CostPerMonth), assessedMoney(r, s.SavedPerMonth))...))
	}
	return rows
}

func assessedBoards(r *assess.Report) [][]string {
	priced := r.Today.CostPerMonth != nil
	heading := append([]string{"BOARD", "GPUS", "ALLOCATED", "NODES", "PACKED"}, cellsIf(r.RightSized != nil, "RIGHT-SIZED")...)
	rows := [][]string{append(heading, cellsIf(priced, "PRICE/GPU-HOUR")...)}
	for _, b := range r.Boards {
		row := []string{oneLine(status.Model(b.Product)), assess.Number(b.GPUs), assess.Number(b.AllocatedGPUs), assess.Number(b.Nodes), assess.Number(b.PackedNodes)}
		if b.RightSizedNodes != nil {
			row = append(row, assess.Number(*b.RightSizedNodes))
		}
		price := "-"
		if b.PricePerGPUHour != nil {
			price = oneLine(r.Price(*b.PricePerGPUHour))
		}
		rows = append(rows, append(row, cellsIf(priced, price)...))
	}
	return rows
}

func assessedWaste(r *assess.Report) [][]string {
	priced := r.Today.CostPerMonth != nil
	heading := append([]string{"WASTES MOST", "PODS", "ALLOCATED", "IDLE"}, cellsIf(priced, "IDLE/MONTH")...)
	rows := [][]string{append(heading, "PEAK(GiB)", "RIGHT SIZE")}
	for _, w := range r.Waste {
		row := append([]string{oneLine(w.String()), assess.Number(w.Pods), assess.Number(w.AllocatedGPUs), assess.Number(w.WastedGPUs)},
			cellsIf(priced, assessedMoney(r, w.WastedPerMonth))...)
		rows = append(rows, append(row, fmt.Sprintf("%.1f", float64(w.PeakMemoryBytes)/(1<<30)), oneLine(w.Advice)))
	}
	return rows
}
