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

// summary is what a row's label says that it holds.
type summary int

const (
	noSummary summary = iota
	sums
	partialSums
	means
)

var summaryLabels = map[string]summary{
	"total": sums, "totals": sums, "grandtotal": sums, "sum": sums, "summe": sums, "gesamt": sums, "somme": sums, "suma": sums,
	"subtotal": partialSums,
	"average":  means, "avg": means, "mean": means, "mittelwert": means, "moyenne": means, "promedio": means,
}

// label is the index of the row's first word, or -1. A later cell may well say "total".
func (r *Row) label() (index int, says summary) {
	index = slices.IndexFunc(r.cells, func(cell string) bool { return strings.ContainsFunc(cell, unicode.IsLetter) })
	if index < 0 {
		return index, noSummary
	}
	word, _, _ := strings.Cut(r.cells[index], "(")
	return index, summaryLabels[Key(word)]
}

func (r *Row) isComplete(format Format) bool {
	return !slices.ContainsFunc(format.Required, func(column string) bool { return !r.Has(column) })
}

// isTotals says whether a row only sums up the others. One that is labelled
// so but may be data is an error, since either guess could be wrong.
func (r *Row) isTotals(format Format, last bool) (bool, error) {
	label, says := r.label()
	if label < 0 && last && !r.isComplete(format) {
		cells := r.compareWithOthers(label)
		// A single other row may just be this one's twin.
		return r.header.unlabelled().rows > 2 && cells.sums > 0 && cells.otherNumbers == 0, nil
	}
	if says == noSummary || format.IsData != nil && format.IsData(r) {
		return false, nil
	}
	switch cells, others := r.compareWithOthers(label), r.header.unlabelled().rows; {
	case others == 0:
		return false, nil
	case !r.isComplete(format):
		if cells.sums > 0 || says == means && cells.means > 0 || cells.means+cells.otherNumbers == 0 {
			return true, nil
		}
	case cells.texts > 0 && (cells.otherNumbers > 0 || !last):
		return false, nil
	case cells.sums+cells.means == 0 && (says == means || says == sums && !last):
		return false, nil
	case last && others > 1 && cells.sums > 0 && cells.otherNumbers+cells.texts == 0:
		return true, nil
	}
	return false, fmt.Errorf("%s, line %d: the row says %.30q, and could be either totals or data; delete it if it sums up other rows, or rename it",
		r.header.path, r.Line, r.cells[label])
}

// cellCounts sorts a row's filled cells by what they are to their columns.
type cellCounts struct{ sums, means, otherNumbers, texts int }

// compareWithOthers looks at the format's columns, except the label's.
func (r *Row) compareWithOthers(label int) (counts cellCounts) {
	for column, i := range r.header.columns {
		value, isNumber := r.amount(column)
		others := r.header.unlabelled().columns[column]
		if label < 0 && isNumber {
			others = columnTotal{others.sum - value, others.numbers - 1}
		}
		near := func(other float64) bool { return math.Abs(other-value) <= roundingShare*math.Abs(value) }
		switch {
		case isNumber && near(others.sum):
			counts.sums++
		case isNumber && near(others.sum/float64(others.numbers)):
			counts.means++
		case isNumber:
			counts.otherNumbers++
		case i != label && Key(r.Text(column)) != "":
			counts.texts++
		}
	}
	return counts
}

type columnTotal struct {
	sum     float64
	numbers int
}

// totals are those of the rows that have no summary's label.
type totals struct {
	rows    int
	columns map[string]columnTotal
}

// unlabelled reads the file again, which spares all other files the sums.
func (h *header) unlabelled() *totals {
	if h.totals != nil {
		return h.totals
	}
	t := &totals{columns: map[string]columnTotal{}}
	for row := range h.reread {
		if _, says := row.label(); says != noSummary || strings.Join(row.cells, "") == "" {
			continue
		}
		t.rows++
		for column := range h.columns {
			if amount, isNumber := row.amount(column); isNumber {
				t.columns[column] = columnTotal{t.columns[column].sum + amount, t.columns[column].numbers + 1}
			}
		}
	}
	h.totals = t
	return t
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
