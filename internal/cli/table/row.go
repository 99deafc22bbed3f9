package table

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strings"
	"unicode"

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
	text := norm.NFC.String(r.cells[i])
	// Names that differ only in such characters would become one.
	if strings.ContainsRune(text, unicode.ReplacementChar) {
		r.reject(column, text, "the file is in another encoding; save it in UTF-8")
	}
	return text
}

// Number returns a cell that must hold a number from least to most.
func (r *Row) Number(column string, least, most float64) float64 {
	return r.number(column, r.Text(column), least, most, false)
}

// Int returns a cell that must hold a whole number from least to most.
func (r *Row) Int(column string, least, most int64) int64 {
	return int64(r.number(column, r.Text(column), float64(least), float64(most), true))
}

// IntOr is Int for a cell that may be empty.
func (r *Row) IntOr(column string, least, most, fallback int64) int64 {
	if !r.Has(column) {
		return fallback
	}
	return r.Int(column, least, most)
}

// Bool returns a cell that must say yes or no.
func (r *Row) Bool(column string) bool {
	switch r.Plain(column) {
	case "true", "t", "yes", "y", "1", "1.0", "pass", "passed", "wahr", "vrai", "verdadero":
		return true
	case "false", "f", "no", "n", "0", "0.0", "fail", "failed", "falsch", "faux", "falso":
	default:
		r.Reject(column, "write true or false")
	}
	return false
}

// Price returns a cell that must hold an amount from 0 to most, and the sign or
// code of its currency, if it has one.
func (r *Row) Price(column string, most float64) (amount float64, currency string) {
	parts := priced.FindStringSubmatch(norm.NFKC.String(r.Text(column)))
	if parts == nil {
		r.Reject(column, "write a number, with or without a currency, as in 2.50 or $2.50")
		return 0, ""
	}
	if next := r.header.columns[column] + 1; r.header.separator == ',' && next < len(r.cells) &&
		parts[3] == "" && !strings.ContainsAny(parts[2], ".,") && restOfAmount.MatchString(r.cells[next]) {
		r.Reject(column, "the next cell, %.20q, may be the rest of it; write the price with a decimal point, as in 2.50 or 1200.00", r.cells[next])
	}
	return r.number(column, parts[2], 0, most, false), cmp.Or(parts[1], parts[3])
}

// restOfAmount is what follows the comma of 2,50 € or 1,200.00, if nothing quotes it.
var restOfAmount = regexp.MustCompile(`^\d+(\.\d+)?\s*(\p{Sc}|[A-Z]{3})?$`)

// Reject marks a cell as bad. The problem should end with its remedy.
func (r *Row) Reject(column, problem string, args ...any) {
	r.reject(column, r.Text(column), fmt.Sprintf(problem, args...))
}

func (r *Row) reject(column, text, problem string) {
	if r.err == nil {
		r.err = fmt.Errorf("%s, line %d: %s is %.60q: %s", r.header.path, r.Line, column, text, problem)
	}
}

func (r *Row) parse(column, text string, whole bool) (float64, error) {
	value, err := parseNumber(text, r.header.separator, whole)
	if errors.Is(err, errAmbiguous) {
		return r.header.parseLikeColumn(column, text, whole)
	}
	return value, err
}

func (r *Row) number(column, text string, least, most float64, whole bool) float64 {
	value, err := r.parse(column, text, whole)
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

// visitBy prefers a bad cell to visit's own error, which may only follow from it.
func (r *Row) visitBy(visit func(*Row) error) error {
	err := visit(r)
	return cmp.Or(r.err, err)
}
