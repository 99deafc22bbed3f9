package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/plural"
)

const (
	// listedNotes bounds each list of gaps, models and names. The JSON has them all.
	listedNotes = 10
	unknownCost = "-"
)

func printCost(w io.Writer, r *cost.Report) error {
	source := map[cost.PriceSource]string{cost.FromPriceList: ", at the price list's prices", cost.FromOpenCost: ", at OpenCost's prices"}[r.PriceSource]
	if r.Currency != "" {
		source += " in " + oneLine(r.Currency)
	}
	fmt.Fprintf(w, "%s from %s to %s UTC%s\n", plural.Count(r.Fleet.GPUs, "GPU"), r.Start.Format(time.DateTime), r.End.Format(time.DateTime), source)
	fmt.Fprintln(w, cost.FractionRule)
	for _, rows := range [][][]string{fleetCostRows(r.Fleet), billRows(r), outcomeRows(r), gapRows(r), unrecordedRows(r.Unrecorded), unpricedRows(r.Unpriced)} {
		if len(rows) < 2 {
			continue
		}
		fmt.Fprintln(w)
		if err := printTable(w, rows); err != nil {
			return err
		}
	}
	if r.Outcomes == nil {
		return nil
	}
	for i, note := range r.Outcomes.Notes(listedNotes) {
		if i == 0 {
			fmt.Fprintf(w, "\nOutcomes left out, of %s:\n", plural.Count(r.Outcomes.Rows, "row"))
		}
		if _, err := fmt.Fprintln(w, " ", oneLine(note)); err != nil {
			return err
		}
	}
	return nil
}

func fleetCostRows(f cost.Fleet) [][]string {
	c := ptr.Deref(f.GPUCost, cost.Whole[cost.Money]{})
	h, rows := f.GPUHours, [][]string{{"FLEET", "GPU-HOURS", "COST"}}
	add := func(name string, hours cost.Hours, money cost.Money) {
		rows = append(rows, []string{name, gpuHoursText(hours), unknownCost})
		if f.GPUCost != nil {
			rows[len(rows)-1][2] = money.String()
		}
	}
	add("Busy", h.Busy, c.Busy)
	add("Held but idle", h.Idle, c.Idle)
	if h.Unmeasured > 0 || c.Unmeasured > 0 {
		add("Held, use unmeasured", h.Unmeasured, c.Unmeasured)
	}
	if h.Unattributed > 0 || c.Unattributed > 0 {
		add("Held by unseen claims", h.Unattributed, c.Unattributed)
	}
	add("Unallocated", h.Unallocated, c.Unallocated)
	if h.Unrecorded > 0 || c.Unrecorded > 0 {
		add("Unrecorded", h.Unrecorded, c.Unrecorded)
	}
	add(strong("Total"), h.Total, c.Total)
	return alignFigures(rows, 1)
}

func billRows(r *cost.Report) [][]string {
	unmeasured := slices.ContainsFunc(r.Namespaces, func(n cost.Namespace) bool {
		return n.GPUHours.Unmeasured > 0 || n.GPUCost != nil && n.GPUCost.Unmeasured > 0
	})
	unpriced := slices.ContainsFunc(r.Namespaces, func(n cost.Namespace) bool { return n.UnpricedGPUHours > 0 })
	hosted := slices.ContainsFunc(r.Namespaces, func(n cost.Namespace) bool { return n.CPUCost != nil })
	shown := []bool{true, true, unpriced, true, true, unmeasured, true, hosted, hosted, hosted}
	var rows [][]string
	add := func(cells ...string) {
		var row []string
		for i, cell := range cells {
			if shown[i] {
				row = append(row, cell)
			}
		}
		rows = append(rows, row)
	}
	addBill := func(name string, b cost.Bill) {
		var busy, idle, unknown, total *cost.Money
		if c := b.GPUCost; c != nil {
			busy, idle, unknown, total = &c.Busy, &c.Idle, &c.Unmeasured, &c.Total
		}
		add(name, gpuHoursText(b.GPUHours.Total), gpuHoursText(b.UnpricedGPUHours), costText(busy), costText(idle), costText(unknown),
			costText(total), costText(b.CPUCost), costText(b.MemoryCost), costText(b.TotalCost))
	}
	heading, namespaces := "NAMESPACE AND WORKLOAD", r.Namespaces
	if r.Quotas != nil {
		heading, namespaces = "QUOTA AND NAMESPACE", nil
	}
	add(heading, "GPU-HOURS", "OF THEM UNPRICED", "BUSY", "IDLE", "UNMEASURED", "GPU COST", "CPU", "MEMORY", "TOTAL")
	for _, q := range r.Quotas {
		addBill(strong(oneLine(q.Name)), q.Bill)
		for _, n := range q.Namespaces {
			addBill("  "+oneLine(n.Name), n.Bill)
		}
	}
	for _, n := range namespaces {
		addBill(strong(oneLine(n.Name)), n.Bill)
		for _, w := range n.Workloads {
			addBill("  "+oneLine(w.Kind+"/"+w.Name), w.Bill)
		}
	}
	return alignFigures(rows, 1)
}

func outcomeRows(r *cost.Report) [][]string {
	rows := [][]string{{"OUTCOMES", "VERIFIED", "FAILED", "LATE", "DUPLICATE", "COST", "PER VERIFIED"}}
	for _, n := range r.Namespaces {
		for _, w := range n.Workloads {
			o, each := w.Outcomes, "unpriced"
			switch {
			case o == nil:
				continue
			case o.Verified == 0:
				each = "none"
			case o.CostPerVerified != nil:
				each = fmt.Sprintf("%.*f", cost.Decimals(*o.CostPerVerified), *o.CostPerVerified)
				if w.HeldInGap {
					each = "at least " + each
				}
			}
			rows = append(rows, []string{oneLine(n.Name + "/" + w.Kind + "/" + w.Name), strconv.Itoa(o.Verified), strconv.Itoa(o.Failed),
				strconv.Itoa(o.Late), strconv.Itoa(o.Duplicates), costText(w.TotalCost), each})
		}
	}
	return alignFigures(rows, 1)
}

func gapRows(r *cost.Report) [][]string {
	largest := r.LargestGaps(listedNotes)
	rows := [][]string{{"GAP FROM", "TO", "NODES", "GPU-HOURS"}}
	for _, g := range largest {
		rows = append(rows, []string{g.Start.Format(time.DateTime), g.End.Format(time.DateTime), firstNames(g.Nodes), gpuHoursText(g.GPUHours)})
	}
	alignFigures(rows, 3)
	for i, g := range largest {
		rows[i+1] = append(rows[i+1], caution(g.Kind.Meaning()))
	}
	if more := len(r.Gaps) - len(largest); more > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %s; -o json lists them", plural.Count(more, "smaller gap"))})
	}
	return rows
}

func unrecordedRows(all []cost.Unrecorded) [][]string {
	rows := [][]string{{"UNRECORDED", "GPU-HOURS"}}
	for _, u := range all[:min(len(all), listedNotes)] {
		rows = append(rows, []string{caution(oneLine(u.Node)), gpuHoursText(u.GPUHours)})
	}
	alignFigures(rows, 1)
	if more := len(all) - listedNotes; more > 0 {
		rows = append(rows, []string{fmt.Sprintf("and %s; -o json lists them", plural.Count(more, "more node"))})
	}
	return rows
}

func unpricedRows(all []cost.Unpriced) [][]string {
	rows := [][]string{{"WITHOUT A PRICE", "NODES", "GPU-HOURS"}}
	for _, u := range all {
		model := cmp.Or(oneLine(u.Model), "unknown model")
		rows = append(rows, []string{caution(model), firstNames(u.Nodes), gpuHoursText(u.GPUHours)})
	}
	return alignFigures(rows, 2)
}

// alignFigures moves the cells from a column on to the right.
func alignFigures(rows [][]string, from int) [][]string {
	for column := from; column < len(rows[0]); column++ {
		width := 0
		for _, row := range rows {
			width = max(width, len(row[column]))
		}
		for _, row := range rows {
			row[column] = fmt.Sprintf("%*s", width, row[column])
		}
	}
	return rows
}

func costText(money *cost.Money) string {
	if money == nil {
		return unknownCost
	}
	return money.String()
}

func gpuHoursText(hours cost.Hours) string { return fmt.Sprintf("%.2f", hours.Float()) }

func firstNames(names []string) string { return oneLine(cost.FirstNames(names)) }
