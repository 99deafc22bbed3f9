package table

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/text/unicode/norm"
)

// Row is one line of a table. Its methods remember the first bad cell, which
// Read then returns, so a caller reads all its cells without checking each.
type Row struct {
	Line   int
	header *header
	cells  []string
	err    error
}

// Has says whether the row has a value in the column.
func (r *Row) Has(column string) bool {
	return r.Text(column) != ""
}

// Text returns a cell, or "" if the file lacks the column.
func (r *Row) Text(column string) string {
	i, ok := r.header.columns[column]
	if !ok || i >= len(r.cells) {
		return ""
	}
	return norm.NFC.String(r.cells[i])
}

// Number returns a cell that must hold a number from least to most.
func (r *Row) Number(column string, least, most float64) float64 {
	return r.number(column, least, most, false)
}

// Int returns a cell that must hold a whole number from least to most.
func (r *Row) Int(column string, least, most int64) int64 {
	return int64(r.number(column, float64(least), float64(most), true))
}

// IntOr is Int for a cell that may be empty.
func (r *Row) IntOr(column string, least, most, fallback int64) int64 {
	if !r.Has(column) {
		return fallback
	}
	return r.Int(column, least, most)
}

// Reject marks a cell as bad. The problem should end with its remedy.
func (r *Row) Reject(column, problem string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("%s, line %d: %s is %.60q: %s", r.header.path, r.Line, column, r.Text(column), fmt.Sprintf(problem, args...))
	}
}

func (r *Row) number(column string, least, most float64, whole bool) float64 {
	value, err := parseNumber(r.Text(column), r.header.reader.Comma, whole)
	switch {
	case err != nil:
		r.Reject(column, "%v", err)
	case whole && value != math.Trunc(value):
		r.Reject(column, "write a whole number, without separators")
	case value < least || value > most:
		r.Reject(column, "write a number from %.15g to %.15g", least, most)
	default:
		return value
	}
	return least
}

func (r *Row) visitBy(visit func(*Row) error) error {
	err := visit(r)
	if r.err != nil {
		return r.err
	}
	return err
}

func (r *Row) isTotals() bool {
	return slices.ContainsFunc(r.cells, func(cell string) bool {
		return slices.Contains([]string{"total", "totals", "grandtotal"}, Key(cell))
	})
}
