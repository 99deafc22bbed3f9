package table

import (
	"errors"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/unicode/norm"
)

var (
	errNotNumber = errors.New("write a number, in digits and without a unit")
	errAmbiguous = errors.New("its mark may set off thousands or decimals; write it without a thousands separator, or with another count of decimals")

	// The two ways to write a number: 1,234.5 and 1.234,5. One with an exponent has no thousands.
	withPoint = regexp.MustCompile(`^[-+]?(\d*(\.\d*)?([eE][-+]?\d+)?|[1-9]\d{0,2}([, '’]\d{3})+(\.\d*)?)$`)
	withComma = regexp.MustCompile(`^[-+]?(\d*(,\d*)?([eE][-+]?\d+)?|[1-9]\d{0,2}([. '’]\d{3})+(,\d*)?)$`)

	priced = regexp.MustCompile(`^([A-Z]{0,2}\p{Sc}|[A-Z]{3})? *([-+]?[\d.,](?:[\d.,'’ ]*\d)?(?:[eE][-+]?\d+)?) *([A-Z]{0,2}\p{Sc}|[A-Z]{3})?(?: ?/ ?h(?:r|our)?)?$`)

	fromPoint = strings.NewReplacer(",", "", " ", "", "'", "", "’", "")
	fromComma = strings.NewReplacer(".", "", " ", "", "'", "", "’", "", ",", ".")
)

// parseNumber reads a number in either way of writing. One that reads both
// ways, as 12,000 and 1.234 do, is refused unless commas separate the file's
// cells, since spreadsheets that write decimal commas separate by semicolons.
// Even then 12.000 is too odd a way to write the whole number 12.
func parseNumber(text string, separator rune, whole bool) (float64, error) {
	if n, err := strconv.Atoi(text); err == nil {
		return float64(n), nil
	}
	text = norm.NFKC.String(text)
	point, comma := withPoint.MatchString(text), withComma.MatchString(text)
	plain := fromPoint.Replace(text)
	switch {
	case !point && !comma:
		return 0, errNotNumber
	case !point:
		plain = fromComma.Replace(text)
	case comma && plain != fromComma.Replace(text):
		if separator != ',' || whole && strings.Contains(text, ".") {
			return 0, errAmbiguous
		}
	}
	value, err := strconv.ParseFloat(plain, 64)
	if err != nil {
		return 0, errNotNumber
	}
	return value, nil
}
