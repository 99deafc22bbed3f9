package table

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

var (
	// startsJSON tells JSON objects, by themselves or in a list, from a title in brackets.
	startsJSON = regexp.MustCompile(`^` + filler + `\{\s*["'}]`)
	between    = regexp.MustCompile(`^` + filler)
)

// filler is what may stand around objects: a list's marks, comments and a code block's fences.
const filler = `(?:[\s,\[\]]|(?:#|//|` + "```" + `).*(?:\n|$))*`

// readJSON takes each object for a row. A key that it lacks, or null, is an empty cell.
func readJSON(path string, text []byte, format Format, visit func(*Row) error) error {
	h := &header{path: path, separator: ','}
	columns, keys := slices.Concat(format.Required, format.Optional), format.keys()
	for _, column := range columns {
		h.names = append(h.names, Key(column))
	}
	if err := h.locate(columns); err != nil {
		return err
	}
	seen, places := make([]bool, len(columns)), map[string]int{}
	line, rest := 1, text
	advance := func(n int) { line, rest = line+bytes.Count(rest[:n], []byte("\n")), rest[n:] }
	advance(len(between.Find(rest)))
	for count := 1; len(rest) > 0; count++ {
		if count > format.MaxRows {
			return tooManyRows(path, format)
		}
		var object map[string]json.RawMessage
		decoder := json.NewDecoder(bytes.NewReader(rest))
		if err := decoder.Decode(&object); errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("%s, line %d: the file ends within an object; complete or remove it", path, line)
		} else if err != nil || rest[0] != '{' {
			return fmt.Errorf("%s, line %d: that is not a JSON object; write one on each line, with names and texts in double quotes", path, line)
		}
		row := &Row{Line: line, header: h, cells: make([]string, len(columns))}
		for name, value := range object {
			i, known := places[name]
			if !known {
				i = slices.Index(h.names, keys[Key(name)])
				places[name] = i
			}
			if i < 0 {
				continue
			}
			cell := cellOf(value)
			if row.cells[i] != "" && cell != "" {
				return fmt.Errorf("%s, line %d: two keys stand for %s; rename or remove one", path, line, columns[i])
			}
			row.cells[i], seen[i] = row.cells[i]+cell, true
		}
		if err := row.visitBy(visit); err != nil {
			return err
		}
		advance(int(decoder.InputOffset()))
		advance(len(between.Find(rest)))
	}
	if i := slices.Index(seen[:len(format.Required)], false); i >= 0 {
		return fmt.Errorf("%s: no object has the key %s; they need the keys %s", path, columns[i], strings.Join(format.Required, ", "))
	}
	return nil
}

func cellOf(value json.RawMessage) (cell string) {
	if json.Unmarshal(value, &cell) != nil {
		return string(value)
	}
	return strings.TrimSpace(cell)
}
