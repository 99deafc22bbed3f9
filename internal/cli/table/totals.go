package table

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// roundingShare is how far a sum may be from its terms, as a sheet shows each rounded.
const roundingShare = 0.005

var totalsLabels = []string{"total", "totals", "grandtotal", "subtotal", "sum", "summe", "gesamt", "somme", "suma"}

// isTotals judges the last row, which has some above it. One that is labelled
// as totals but may be data is an error, since either guess could be wrong.
func (r *Row) isTotals(format Format, above int) (bool, error) {
	// The label is the first word, as a later cell may well say "total".
	label := slices.IndexFunc(r.cells, hasLetter)
	complete := !slices.ContainsFunc(format.Required, func(column string) bool { return !r.Has(column) })
	if label < 0 {
		// A single row above would be the sum of itself.
		if complete || above < 2 {
			return false, nil
		}
		cells := r.compareWithAbove(label, above)
		return cells.sums > 0 && cells.otherNumbers == 0, nil
	}
	if word, _, _ := strings.Cut(r.cells[label], "("); !slices.Contains(totalsLabels, Key(word)) {
		return false, nil
	}
	switch cells := r.compareWithAbove(label, above); {
	case complete && cells.texts > 0 && cells.otherNumbers > 0:
		return false, nil
	case complete && cells.sums > 0 && cells.otherNumbers+cells.texts == 0,
		!complete && (cells.sums > 0 || cells.means+cells.otherNumbers == 0):
		return true, nil
	}
	return false, fmt.Errorf("%s, line %d: the last row says %.30q, but is not the sum of the others; delete it if it holds totals, or move it up",
		r.header.path, r.Line, r.cells[label])
}

func hasLetter(cell string) bool { return strings.ContainsFunc(cell, unicode.IsLetter) }

// cellCounts sorts a row's filled cells by what they are to their columns.
type cellCounts struct{ sums, means, otherNumbers, texts int }

// compareWithAbove looks at the format's columns, except the label's.
func (r *Row) compareWithAbove(label, above int) (counts cellCounts) {
	sums := r.sumsAbove()
	for column, i := range r.header.columns {
		value, isNumber := r.amount(column)
		near := func(other float64) bool { return math.Abs(other-value) <= roundingShare*math.Abs(value) }
		switch {
		case isNumber && near(sums[column]):
			counts.sums++
		case isNumber && near(sums[column]/float64(above)):
			counts.means++
		case isNumber:
			counts.otherNumbers++
		case i != label && Key(r.Text(column)) != "":
			counts.texts++
		}
	}
	return counts
}

// sumsAbove reads the file again, which spares all other files the sums.
func (r *Row) sumsAbove() map[string]float64 {
	sums := map[string]float64{}
	for row := range r.header.reread {
		if row.Line == r.Line {
			break
		}
		for column := range r.header.columns {
			amount, _ := row.amount(column)
			sums[column] += amount
		}
	}
	return sums
}

// amount reads a number, with or without a currency, and rejects no cell.
func (r *Row) amount(column string) (value float64, isNumber bool) {
	parts := priced.FindStringSubmatch(norm.NFKC.String(r.Text(column)))
	if parts == nil {
		return 0, false
	}
	value, err := r.parse(column, parts[2], false)
	return value, err == nil
}
