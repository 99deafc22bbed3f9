// Package table reads the CSV files of kerf's commands, as spreadsheets
// and people save them: with commas, semicolons or tabs, any line ends, a title
// above the header, empty rows, rows of totals, and column names in any order,
// case and spacing.
package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/kerf-gpu/kerf/internal/cli/textfile"
)

const (
	// MaxBytes is the size of the largest file that is read.
	MaxBytes = 64 << 20
	// maxLineBytes bounds the cells of a row, each of which takes memory.
	maxLineBytes = 256 << 10
	// The header is looked for among this many rows.
	maxTitleRows = 50
)

// Format says what a file must hold. Columns that it does not name are ignored.
type Format struct {
	Required, Optional []string
	// Aliases has a column's other names.
	Aliases map[string][]string
	// JSONLines also admits a file of JSON objects, whose keys are the columns.
	JSONLines bool
	// IsData, if set, vouches for a row whose name, such as "sum", reads as a label of totals.
	IsData  func(*Row) bool
	MaxRows int
}

// keys maps the Key of each name that a column may have to the Key of the column.
func (f Format) keys() map[string]string {
	keys := map[string]string{}
	for _, column := range slices.Concat(f.Required, f.Optional) {
		for _, name := range append([]string{column}, f.Aliases[column]...) {
			keys[Key(name)] = Key(column)
		}
	}
	return keys
}

// header is the row of column names, and the reader that stands below it.
type header struct {
	path      string
	line      int
	names     []string
	text      []byte
	reader    *csv.Reader
	separator rune
	columns   map[string]int
	marks     map[int]marks
	totals    *totals
}

// Read calls visit for each row of the file, and stops at the first error. A
// file without rows is an error.
func Read(path string, format Format, visit func(*Row) error) error {
	text, err := readText(path)
	if err != nil {
		return err
	}
	if format.JSONLines && startsJSON.Match(text) {
		return readJSON(path, text, format, visit)
	}
	if err := checkLines(path, text); err != nil {
		return err
	}
	h, err := findHeader(path, text, format)
	if err != nil {
		return err
	}
	row, err := h.next()
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s has no rows below its header on line %d; add at least one", path, h.line)
	}
	for count := 0; err == nil; {
		current := row
		row, err = h.next()
		last := errors.Is(err, io.EOF)
		skip, rowErr := current.isTotals(format, last)
		if rowErr != nil {
			return rowErr
		}
		if skip {
			continue
		}
		if count++; count > format.MaxRows {
			return tooManyRows(path, format)
		}
		rowErr = current.visitBy(visit)
		if rowErr != nil && last && count > 1 && !current.isComplete(format) {
			return fmt.Errorf("%w; or delete the row, if it is a note or sums up the others", rowErr)
		}
		if rowErr != nil {
			return rowErr
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func tooManyRows(path string, format Format) error {
	return fmt.Errorf("%s has more than %d rows, which is the limit; use a part of it", path, format.MaxRows)
}

func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := textfile.Read(file, MaxBytes)
	if errors.Is(err, textfile.ErrTooLarge) {
		return nil, fmt.Errorf("%s is larger than %d MiB, which is the limit; leave out rows or columns", path, MaxBytes>>20)
	}
	return text, err
}

func checkLines(path string, text []byte) error {
	number := 0
	for line := range bytes.Lines(text) {
		if number++; len(line) > maxLineBytes {
			return fmt.Errorf("%s, line %d: longer than %d KiB, which is the limit; save it as CSV, with a line for each row", path, number, maxLineBytes>>10)
		}
	}
	return nil
}

// findHeader takes the first row that, with some separator, names every
// required column. Failing that, it reports on the row that came closest.
func findHeader(path string, text []byte, format Format) (*header, error) {
	fewestMissing, closestLine, keys := format.Required, 0, format.keys()
	for _, separator := range ",;\t" {
		reader := newReader(text, separator)
		for range maxTitleRows {
			names, err := reader.Read()
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				continue
			}
			for i := range names {
				names[i] = keys[Key(names[i])]
			}
			line, _ := reader.FieldPos(0)
			missing := slices.DeleteFunc(slices.Clone(format.Required), func(column string) bool {
				return slices.Contains(names, Key(column))
			})
			if len(missing) == 0 {
				h := &header{path: path, line: line, names: names, text: text, reader: reader, separator: separator}
				return h, h.locate(slices.Concat(format.Required, format.Optional))
			}
			if len(missing) < len(fewestMissing) || closestLine == 0 && strings.Join(names, "") != "" {
				fewestMissing, closestLine = missing, line
			}
		}
	}
	required := strings.Join(format.Required, ", ")
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return nil, fmt.Errorf("%s is empty; it needs a header with the columns %s, and rows below it", path, required)
	case closestLine == 0:
		return nil, fmt.Errorf("%s has no header in its first %d rows; save it as CSV in UTF-8, with the columns %s", path, maxTitleRows, required)
	}
	return nil, fmt.Errorf("%s, line %d: the header lacks %s; it needs the columns %s",
		path, closestLine, strings.Join(fewestMissing, ", "), required)
}

func newReader(text []byte, separator rune) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = separator, -1
	// A tab is itself a space, and trimming it would swallow empty cells.
	reader.TrimLeadingSpace = separator != '\t'
	return reader
}

func (h *header) locate(columns []string) error {
	h.columns = map[string]int{}
	for _, column := range columns {
		i := slices.Index(h.names, Key(column))
		if i < 0 {
			continue
		}
		if slices.Contains(h.names[i+1:], Key(column)) {
			return fmt.Errorf("%s, line %d: two columns are named %s; rename or remove one", h.path, h.line, column)
		}
		h.columns[column] = i
	}
	return nil
}

// next returns the next row that holds anything, or io.EOF.
func (h *header) next() (*Row, error) {
	for {
		cells, err := h.reader.Read()
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf(`%s, line %d: %w; put the whole cell in quotes, and write a quote inside it as ""`,
				h.path, malformed.StartLine, malformed.Err)
		}
		if err != nil {
			return nil, err
		}
		filled := 0
		for i := range cells {
			if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
				filled = i + 1
			}
		}
		if filled == 0 || filled == 1 && cells[0] == "```" {
			continue
		}
		line, _ := h.reader.FieldPos(0)
		if filled > len(h.names) {
			return nil, fmt.Errorf("%s, line %d: the row has %d cells and the header %d; put quotes around a cell that holds %q",
				h.path, line, filled, len(h.names), h.separator)
		}
		return &Row{Line: line, header: h, cells: cells}, nil
	}
}

// reread yields the rows below the header, with a reader of its own. It passes
// over a malformed one, which the reading proper reports.
func (h *header) reread(yield func(*Row) bool) {
	for reader := newReader(h.text, h.separator); reader.InputOffset() < int64(len(h.text)); {
		cells, err := reader.Read()
		if err != nil {
			continue
		}
		for i := range cells {
			cells[i] = strings.TrimSpace(cells[i])
		}
		if line, _ := reader.FieldPos(0); line > h.line && !yield(&Row{Line: line, header: h, cells: cells}) {
			return
		}
	}
}

// Key reduces a name to its letters and digits, in lower case, so that
// "CPU Milli" and "cpu_milli" are one name.
func Key(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}
