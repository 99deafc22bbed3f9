package table

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/unicode/norm"
)

var (
	errNotDuration = errors.New("write a duration with its unit, as in 90m, 1h30m, 1.5 hours or 1:30:00")
	errTwoFields   = errors.New("it may be hours and minutes, or minutes and seconds; write it as in 1h30m or 1:30:00")

	// Days come first in Slurm's 1-12:00:00 and Python's "1 day, 12:00:00".
	stopwatch = regexp.MustCompile(`^(?:(\d+)(?:-| days?,? ))?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?$`)
	// Only after the T of ISO 8601 does M mean minutes.
	isoDuration = regexp.MustCompile(`^p((?:\d+[wd])*)(?:t(.+))?$`)
	amount      = regexp.MustCompile(`^([\d.,]+) ?([a-z]+)\.?,? ?(?:and )?`)

	unitSeconds = map[string]float64{
		"s": 1, "sec": 1, "secs": 1, "second": 1, "seconds": 1,
		"m": 60, "min": 60, "mins": 60, "minute": 60, "minutes": 60,
		"h": 3600, "hr": 3600, "hrs": 3600, "hour": 3600, "hours": 3600,
		"d": 86400, "day": 86400, "days": 86400,
		"w": 604800, "week": 604800, "weeks": 604800,
	}
)

// Duration returns a cell that must hold a duration of at most some days. It
// rounds up to a second.
func (r *Row) Duration(column string, mostDays int) time.Duration {
	seconds, err := parseSeconds(r.Plain(column), r.header.separator)
	switch {
	case err != nil:
		r.Reject(column, "%v", err)
	case seconds <= 0 || seconds > float64(mostDays)*unitSeconds["d"]:
		r.Reject(column, "write a duration from 1 second to %d days", mostDays)
	default:
		// 1.1 hours is a hair over 3,960 seconds in binary.
		return time.Duration(max(1, math.Ceil(seconds-1e-6))) * time.Second
	}
	return time.Second
}

// ParseDuration reads a duration that stands by itself, as in a flag. It rounds to a second.
func ParseDuration(text string) (time.Duration, error) {
	seconds, err := parseSeconds(plain(text), ';')
	return time.Duration(min(math.Round(seconds), math.MaxInt32)) * time.Second, err
}

// Plain returns a cell in lower case, with ordinary digits and single spaces.
func (r *Row) Plain(column string) string {
	return plain(r.Text(column))
}

func plain(text string) string {
	return strings.Join(strings.Fields(strings.ToLower(norm.NFKC.String(text))), " ")
}

func parseSeconds(text string, separator rune) (seconds float64, err error) {
	if parts := stopwatch.FindStringSubmatch(text); parts != nil {
		if parts[1] == "" && parts[4] == "" {
			return 0, errTwoFields
		}
		for i, unit := range []string{"d", "h", "m", "s"} {
			value, _ := strconv.ParseFloat(parts[i+1], 64) // A part that is left out is 0.
			seconds += value * unitSeconds[unit]
		}
		return seconds, nil
	}
	if parts := isoDuration.FindStringSubmatch(text); parts != nil {
		text = parts[1] + parts[2]
	}
	for more := true; more; more = text != "" {
		parts := amount.FindStringSubmatch(text)
		if parts == nil || unitSeconds[parts[2]] == 0 {
			return 0, errNotDuration
		}
		value, err := parseNumber(parts[1], separator, false)
		if err != nil {
			return 0, err
		}
		seconds, text = seconds+value*unitSeconds[parts[2]], text[len(parts[0]):]
	}
	return seconds, nil
}
