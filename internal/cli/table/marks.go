package table

import "golang.org/x/text/unicode/norm"

// marks says which decimal marks a column's numbers leave no doubt about, as 0.5 and 1234.567 do.
type marks struct{ point, comma bool }

// parseLikeColumn reads a number such as 1.234 in the way that the rest of its column is written.
func (h *header) parseLikeColumn(column, text string, whole bool) (float64, error) {
	switch h.marksOf(h.columns[column]) {
	case marks{point: true}:
		return parseNumber(text, ',', whole)
	case marks{comma: true}:
		return parseNumber(fromComma.Replace(norm.NFKC.String(text)), ',', whole)
	}
	return 0, errAmbiguous
}

func (h *header) marksOf(column int) marks {
	found, known := h.marks[column]
	if known {
		return found
	}
	for row := range h.reread {
		if column < len(row.cells) {
			cell := norm.NFKC.String(row.cells[column])
			point, comma := withPoint.MatchString(cell), withComma.MatchString(cell)
			found.point, found.comma = found.point || point && !comma, found.comma || comma && !point
		}
	}
	if h.marks == nil {
		h.marks = map[int]marks{}
	}
	h.marks[column] = found
	return found
}
