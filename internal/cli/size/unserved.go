package size

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/spelling"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// maxHints bounds the comparisons of names, which files with no name in common would make by the million.
const maxHints = 20

// UnservedError is the answer when some services have no row that they allow.
type UnservedError struct {
	Board    string     `json:"board"`
	Unserved []Unserved `json:"unserved"`
}

// Unserved is a service that no size can serve.
type Unserved struct {
	Need
	// Reason ends with a remedy.
	Reason string `json:"reason"`
	// Nearest is absent if the service has no measurement.
	Nearest *measurements.Row `json:"nearest,omitempty"`
}

func (e *UnservedError) Error() string {
	return fmt.Sprintf("no size of the %s can serve %s", e.Board, plural.Count(len(e.Unserved), "service"))
}

func (e *UnservedError) add(need Need, m *Measured) {
	u := Unserved{Need: need}
	if rows := m.rows[key(need.Name)]; len(rows) > 0 {
		u.Nearest = new(slices.MinFunc(rows, func(a, b measurements.Row) int {
			return cmp.Or(m.distance(a)-m.distance(b), cmp.Compare(a.LatencyMS, b.LatencyMS), cmp.Compare(b.Rate, a.Rate))
		}))
	}
	switch row := u.Nearest; {
	case row == nil:
		hint := ""
		if len(e.Unserved) < maxHints {
			hint = spelling.Hint(need.Name, m.services())
		}
		u.Reason = "it has no measurement" + cmp.Or(hint, "; run kerf measure on it")
	case !m.has(*row):
		u.Reason = fmt.Sprintf("it was measured only on sizes that this board lacks, such as %s; measure it on %s", row.Size, listed(m.sizes))
	case row.Rate == 0:
		u.Reason = fmt.Sprintf("its rate is 0 in every row, as on %s; measure a larger size, or with a higher latency", setting(*row))
	default:
		u.Reason = fmt.Sprintf("it may take %g ms, and the nearest row takes %g ms: %s, at %g requests a second; allow that latency, or measure a larger size or a smaller batch",
			need.LatencyMS, row.LatencyMS, setting(*row), row.Rate)
	}
	e.Unserved = append(e.Unserved, u)
}

// distance orders rows by what, besides their latency, keeps them from use.
func (m *Measured) distance(row measurements.Row) int {
	switch {
	case !m.has(row):
		return 2
	case row.Rate == 0:
		return 1
	}
	return 0
}

func (m *Measured) services() (names []string) {
	for _, rows := range m.rows {
		names = append(names, rows[0].Service)
	}
	return names
}
