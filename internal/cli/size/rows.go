package size

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// Measured is the rows of the measurements, as they apply to one board.
type Measured struct {
	Warnings []string

	model gpu.Model
	// product is the board as the rows name it, if they do.
	product string
	sizes   []measurements.Size
	// rows has each service's by its key, with those of other boards' sizes.
	rows map[string][]measurements.Row
}

// NewMeasured fails if no row is of a size that the board has.
func NewMeasured(model gpu.Model, rows []measurements.Row) (*Measured, error) {
	m := &Measured{model: model, sizes: sizesOf(model), rows: map[string][]measurements.Row{}}
	rows, err := m.ofThisBoard(rows)
	if err != nil {
		return nil, err
	}
	var lacking []measurements.Size
	for _, row := range rows {
		if !m.has(row) {
			lacking = append(lacking, row.Size)
		}
	}
	if count := len(lacking); count > 0 {
		slices.Sort(lacking)
		cause := fmt.Sprintf("the %s has no %s", model.Name, listed(slices.Compact(lacking)))
		if count == len(rows) {
			return nil, fmt.Errorf("no measurement applies, as %s; give the board that was measured, or measure its sizes: %s", cause, listed(m.sizes))
		}
		m.Warnings = append(m.Warnings, fmt.Sprintf("%s left out, as %s; check that this is the board that was measured",
			plural.Phrase(count, "measurement is", "measurements are"), cause))
	}
	m.merge(rows)
	return m, nil
}

// ofThisBoard leaves out the rows that name another, since boards share the names of their sizes.
func (m *Measured) ofThisBoard(all []measurements.Row) (rows []measurements.Row, _ error) {
	verdicts, other := map[string]bool{"": true}, ""
	for _, row := range all {
		if _, known := verdicts[row.Board]; !known {
			verdicts[row.Board] = isVariantOf(row.Board, m.model)
			switch {
			case !verdicts[row.Board]:
				other = row.Board
			case gpu.IsModel(row.Board, m.product):
				m.product = row.Board
			case !gpu.IsModel(m.product, row.Board):
				return nil, fmt.Errorf("the measurements are of both %q and %q, which differ in speed; give those of one", m.product, row.Board)
			}
		}
		if verdicts[row.Board] {
			rows = append(rows, row)
		}
	}
	switch left := len(all) - len(rows); {
	case left > 0 && len(rows) == 0:
		return nil, fmt.Errorf("the measurements are of %q, and not of the %s; give --board the one that was measured", other, m.model.Name)
	case left > 0:
		m.Warnings = append(m.Warnings, fmt.Sprintf("%s left out, as of another board, such as %q", plural.Phrase(left, "measurement is", "measurements are"), other))
	}
	return rows, nil
}

// isVariantOf admits a board with the model's chip, such as an H100 PCIe, unless it is another of the catalogue.
func isVariantOf(product string, model gpu.Model) bool {
	return gpu.IsModel(product, model.Chip()) && !slices.ContainsFunc(gpu.Models(), func(other gpu.Model) bool {
		return other.Name != model.Name && gpu.IsModel(product, other.Name)
	})
}

func (m *Measured) has(row measurements.Row) bool { return slices.Contains(m.sizes, row.Size) }

// merge gives a repeated measurement its lowest rate and its highest latency.
func (m *Measured) merge(rows []measurements.Row) {
	places, differing, example := map[measurements.Row]int{}, 0, ""
	for _, row := range rows {
		service := key(row.Service)
		what := measurements.Row{Service: service, Size: row.Size, Batch: row.Batch, Processes: row.Processes}
		place, repeated := places[what]
		if !repeated {
			places[what], m.rows[service] = len(m.rows[service]), append(m.rows[service], row)
			continue
		}
		first := &m.rows[service][place]
		if first.Rate != row.Rate || first.LatencyMS != row.LatencyMS {
			if differing++; example == "" {
				example = fmt.Sprintf("%s on %s", row.Service, setting(row))
			}
		}
		first.Rate, first.LatencyMS = min(first.Rate, row.Rate), max(first.LatencyMS, row.LatencyMS)
	}
	if differing > 0 {
		m.Warnings = append(m.Warnings, fmt.Sprintf("%s with other figures, first that of %s; the lowest rate and the highest latency count, so remove rows that are out of date",
			plural.Phrase(differing, "measurement is repeated", "measurements are repeated"), example))
	}
}

// fastest returns, for each size, the row with the highest rate of those that a need allows.
func (m *Measured) fastest(need Need) map[measurements.Size]measurements.Row {
	fastest := map[measurements.Size]measurements.Row{}
	for _, row := range m.rows[key(need.Name)] {
		best := fastest[row.Size]
		if m.has(row) && row.Rate > 0 && row.LatencyMS <= need.LatencyMS &&
			cmp.Or(cmp.Compare(best.Rate, row.Rate), cmp.Compare(row.LatencyMS, best.LatencyMS), row.Processes-best.Processes, row.Batch-best.Batch) < 0 {
			fastest[row.Size] = row
		}
	}
	return fastest
}

func setting(row measurements.Row) string {
	var stated []string
	if row.Batch > 0 {
		stated = append(stated, fmt.Sprint("batch ", row.Batch))
	}
	if row.Processes > 0 {
		stated = append(stated, plural.Phrase(row.Processes, "process", "processes"))
	}
	return strings.TrimSuffix(fmt.Sprintf("%s with %s", row.Size, strings.Join(stated, " and ")), " with ")
}

func listed(sizes []measurements.Size) string {
	const most = 12
	var names []string
	for _, size := range sizes[:min(len(sizes), most)] {
		names = append(names, string(size))
	}
	if len(sizes) > most {
		names = append(names, "...")
	}
	return strings.Join(names, ", ")
}
