// Package measurements is the file that kerf measure writes and kerf size reads.
package measurements

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"

	"github.com/kerf-gpu/kerf/internal/cli/table"
)

// The limits of a file.
const (
	MaxRows      = 100_000
	MaxBatch     = 1 << 20
	MaxProcesses = 48
	MinRate      = 1e-6
	MaxRate      = 1e9
	MaxLatencyMS = 24 * 60 * 60 * 1000
)

// Row is the rate that one replica of a service sustains, and its latency at that rate.
type Row struct {
	Service string `json:"service"`
	Size    Size   `json:"profile"`
	// Batch and Processes are 0 if the file does not say. The Deployment then keeps its own.
	Batch int `json:"batch"`
	// Processes share the replica's GPU or partition under MPS.
	Processes int `json:"processes"`
	// Rate is in requests a second, over all the processes.
	Rate      float64 `json:"rate"`
	LatencyMS float64 `json:"latencyMs"`
	// Board is the productName of the GPU, if the file says.
	Board string `json:"board,omitempty"`
	// Line is where it was read.
	Line int `json:"-"`
}

var format = table.Format{
	Required: []string{"service", "profile", "rate", "latency_ms"},
	Optional: []string{"batch", "processes", "board"},
	Aliases: map[string][]string{
		"profile": {"size", "mig_profile"},
		"rate":    {"rps", "requests_per_second", "rate_rps", "throughput"},
		"batch":   {"batch_size"},
	},
	IsData: func(r *table.Row) bool {
		_, err := ParseSize(r.Plain("profile"))
		return err == nil && r.Has("service")
	},
	MaxRows: MaxRows,
}

// Read returns a file's rows in their order. A rate of 0 says that the size served nothing.
func Read(path string) (rows []Row, err error) {
	err = table.Read(path, format, func(r *table.Row) error {
		if !r.Has("service") {
			r.Reject("service", "name the service")
		}
		size, err := ParseSize(r.Plain("profile"))
		if err != nil {
			r.Reject("profile", "%v", err)
		}
		rows = append(rows, Row{
			Service:   r.Text("service"),
			Size:      size,
			Batch:     int(r.IntOr("batch", 1, MaxBatch, 0)),
			Processes: int(r.IntOr("processes", 1, MaxProcesses, 0)),
			Rate:      Rate(r),
			LatencyMS: r.Number("latency_ms", 0, MaxLatencyMS),
			Board:     r.Text("board"),
			Line:      r.Line,
		})
		return nil
	})
	return rows, err
}

// Rate returns a row's column rate, which is 0 or from MinRate to MaxRate.
func Rate(r *table.Row) float64 {
	rate := r.Number("rate", 0, MaxRate)
	if rate > 0 && rate < MinRate {
		r.Reject("rate", "write 0, or at least %f requests a second", MinRate)
	}
	return rate
}

// ReadAll returns the rows of several files, which together may have MaxRows.
func ReadAll(paths []string) (all []Row, err error) {
	for _, path := range paths {
		rows, err := Read(path)
		if err != nil {
			return nil, err
		}
		if all = append(all, rows...); len(all) > MaxRows {
			return nil, fmt.Errorf("the files up to %s have more than %d rows, which is the limit; use a part of them", path, MaxRows)
		}
	}
	return all, nil
}

// IfStated spells a row's batch or processes, and is empty if the file did not say.
func IfStated(value int) string {
	if value == 0 {
		return ""
	}
	return strconv.Itoa(value)
}

// Write writes a whole file.
func Write(w io.Writer, rows []Row) error {
	number := func(value float64) string { return strconv.FormatFloat(value, 'f', -1, 64) }
	records := [][]string{{"service", "profile", "batch", "processes", "rate", "latency_ms", "board"}}
	for _, r := range rows {
		records = append(records, []string{r.Service, string(r.Size), IfStated(r.Batch), IfStated(r.Processes), number(r.Rate), number(r.LatencyMS), r.Board})
	}
	return csv.NewWriter(w).WriteAll(records)
}
