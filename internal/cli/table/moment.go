package table

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// DateOrder says how to read a date such as 3/2/2026. If empty, a date must speak for itself.
type DateOrder string

// The orders of day, month and year.
const (
	DayFirst   DateOrder = "dmy"
	MonthFirst DateOrder = "mdy"
)

// Moment is a date, a time of day, or both. Without a date it is on the first
// day of year 0, and without a zone in UTC.
type Moment struct {
	time.Time
	HasDate, HasClock, HasZone bool
}

var (
	errNotMoment = errors.New("write a time as in 2026-03-02 17:00, 2026-03-02T17:00:00+01:00 or 17:00; in a spreadsheet, format the column so")
	// ErrDateOrder is for a date that needs a DateOrder.
	ErrDateOrder = errors.New("its day, month and year can be read in more than one order; write it as in 2026-03-02, or give --date-order dmy or mdy")

	clockAtEnd = regexp.MustCompile(`(?:^|t|,? (?:at )?)(\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?(?: ?[ap]m)?|\d{1,2} ?[ap]m)` +
		` ?(z|utc|gmt|(?:utc|gmt)?[+-]\d\d(?::?\d\d)?)?$`)
	// A spreadsheet's cell without a format counts days since serialEpoch.
	serial      = regexp.MustCompile(`^[4-6]\d{4}([.,]\d+)?$`)
	serialEpoch = time.Date(1899, time.December, 30, 0, 0, 0, 0, time.UTC)
	// Programs count seconds or milliseconds since 1970. These digits span 2001 to 2286.
	unixTime = regexp.MustCompile(`^([1-9]\d{9})(?:\.(\d{1,9})|(\d{3}))?$`)

	weekday  = regexp.MustCompile(`^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? `)
	ordinal  = regexp.MustCompile(`(\d)(st|nd|rd|th)\b`)
	dateMark = regexp.MustCompile(`[-/., ]+`)
	spelling = strings.NewReplacer("noon", "12:00", "a.m.", "am", "p.m.", "pm", "september", "sep", "sept", "sep")

	clockLayouts = []string{"15:04", "15:04:05", "3pm", "3:04pm", "3:04:05pm"}
	zoneLayouts  = []string{"", "-07", "-0700", "-07:00"}
	plainDates   = []string{"2006 1 2", "20060102", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006", "2006 Jan 2", "2 Jan 06", "Jan 2 06"}
	orderedDates = map[DateOrder][]string{DayFirst: {"2 1 2006", "2 1 06"}, MonthFirst: {"1 2 2006", "1 2 06"}}
)

// Moment returns a cell that must hold a date, a time of day or both.
func (r *Row) Moment(column string, order DateOrder) Moment {
	moment, err := ParseMoment(r.Text(column), order)
	if err != nil {
		r.Reject(column, "%v", err)
	}
	return moment
}

// ParseMoment reads a date, a time of day or both, from a cell or a flag.
func ParseMoment(text string, order DateOrder) (m Moment, err error) {
	text = plain(text)
	if parts := unixTime.FindStringSubmatch(text); parts != nil {
		since, err := time.ParseDuration(parts[1] + "." + parts[2] + parts[3] + "s")
		return Moment{Time: time.Unix(0, 0).Add(since).UTC(), HasDate: true, HasClock: true, HasZone: true}, err
	}
	if serial.MatchString(text) {
		days, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
		since := time.Duration(math.Round(days*24*60*60)) * time.Second
		return Moment{Time: serialEpoch.Add(since), HasDate: true, HasClock: days != math.Trunc(days)}, err
	}
	text = spelling.Replace(text)
	var clock time.Time
	zone := time.UTC
	if parts := clockAtEnd.FindStringSubmatch(text); parts != nil {
		text, m.HasClock, m.HasZone = strings.TrimSuffix(text, parts[0]), true, parts[2] != ""
		if clock, err = parseAny(clockLayouts, strings.ReplaceAll(parts[1], " ", "")); err != nil {
			return m, err
		}
		zoned, err := parseAny(zoneLayouts, strings.TrimLeft(parts[2], "zutcgm"))
		if err != nil {
			return m, err
		}
		_, offset := zoned.Zone()
		zone = time.FixedZone("", offset)
	}
	day := clock
	if m.HasDate = text != "" || !m.HasClock; m.HasDate {
		if day, err = parseDate(text, order); err != nil {
			return m, err
		}
	}
	m.Time = time.Date(day.Year(), day.Month(), day.Day(), clock.Hour(), clock.Minute(), clock.Second(), clock.Nanosecond(), zone)
	return m, nil
}

func parseDate(text string, order DateOrder) (time.Time, error) {
	text = ordinal.ReplaceAllString(weekday.ReplaceAllString(text, ""), "$1")
	fields := strings.TrimSpace(dateMark.ReplaceAllString(text, " "))
	if date, err := parseAny(plainDates, fields); err == nil {
		return date, nil
	}
	if order != "" {
		return parseAny(orderedDates[order], fields)
	}
	dayFirst, notDayFirst := parseAny(orderedDates[DayFirst], fields)
	monthFirst, notMonthFirst := parseAny(orderedDates[MonthFirst], fields)
	_, notYearFirst := time.Parse("06 1 2", fields)
	switch {
	// Those who write dots put the day first.
	case notDayFirst == nil && strings.Contains(text, "."):
		return dayFirst, nil
	case notYearFirst == nil, notDayFirst == nil && notMonthFirst == nil && !dayFirst.Equal(monthFirst):
		return time.Time{}, ErrDateOrder
	case notDayFirst == nil:
		return dayFirst, nil
	}
	return monthFirst, notMonthFirst
}

func parseAny(layouts []string, text string) (time.Time, error) {
	for _, layout := range layouts {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, errNotMoment
}
