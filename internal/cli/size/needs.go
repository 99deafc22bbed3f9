package size

import (
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/table"
)

// MaxServices is the limit of a file of services.
const MaxServices = 2000

var needsFormat = table.Format{
	Required: []string{"service", "rate", "latency_ms"},
	Aliases: map[string][]string{
		"service": {"name"},
		"rate":    {"rps", "requests_per_second", "rate_rps"},
	},
	MaxRows: MaxServices,
}

// ReadNeeds reads a file of services. One that was measured is never taken for a row of totals.
func (m *Measured) ReadNeeds(path string) (needs []Need, err error) {
	lines, format := map[string]int{}, needsFormat
	format.IsData = func(r *table.Row) bool { return len(m.rows[key(r.Text("service"))]) > 0 }
	err = table.Read(path, format, func(r *table.Row) error {
		name := r.Text("service")
		if name == "" {
			r.Reject("service", "name the service")
		}
		if line, repeated := lines[key(name)]; repeated {
			r.Reject("service", "line %d has it too; keep one row, with the whole rate", line)
		}
		lines[key(name)] = r.Line
		needs = append(needs, Need{
			Name:      name,
			Rate:      measurements.Rate(r),
			LatencyMS: r.Number("latency_ms", 0, measurements.MaxLatencyMS),
		})
		return nil
	})
	return needs, err
}

// key leaves out a name's case and spacing. Punctuation counts, as llama-3.1 is not llama-31.
func key(name string) string {
	return strings.Join(strings.Fields(cases.Fold().String(norm.NFKC.String(name))), "")
}
