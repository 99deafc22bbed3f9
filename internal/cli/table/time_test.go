package table

import (
	"errors"
	"testing"
	"time"
)

func TestMoments(t *testing.T) {
	read := func(text string, order DateOrder) (Moment, error) {
		row := &Row{header: &header{columns: map[string]int{"at": 0}}, cells: []string{text}}
		return ParseMoment(row.Text("at"), order)
	}
	for want, texts := range map[string][]string{
		"2026-03-16T17:00:00Z": {"2026-03-16 17:00", "2026-03-16T17:00:00Z", "2026-03-16T17:00:00.000+00:00", "2026/3/16 17:00", "16.03.2026 17:00",
			"16.03.26, 17:00", "16/03/2026 17:00:00", "3/16/2026 5:00 PM", "3/16/26 5:00\u202fp.m.", "16-Mar-26 17:00", "Monday, March 16th, 2026 at 5pm",
			"16 Mar 2026 17:00 UTC", "46097.7083333", "46097,708333", "２０２６-03-16  17:00"},
		"2026-03-16T17:00:00+01:00": {"2026-03-16T17:00:00+01:00", "2026-03-16 17:00 +0100", "2026-03-16 17:00:00+01"},
		"2026-03-03T00:00:00Z":      {"3/3/2026", "2026-03-03", "20260303", "3/3/2026 12:00 AM"},
		"0000-01-01T12:00:00Z":      {"12:00", "Noon", "12 pm", "12:00:00"},
	} {
		for _, text := range texts {
			if got, err := read(text, ""); err != nil || got.Format(time.RFC3339) != want {
				t.Errorf("%q: got %v and %v, want %s", text, got.Time, err, want)
			}
		}
	}
	for want, texts := range map[error][]string{
		ErrDateOrder: {"3/2/2026 12:00", "03-02-2026", "16/03/26 12:00"},
		errNotMoment: {"", "5", "0.5", "25:00", "13pm", "2026-02-30 12:00", "2026-03-16 17:00 CST", "tomorrow 12:00", "3/16 12:00"},
	} {
		for _, text := range texts {
			if got, err := read(text, ""); !errors.Is(err, want) {
				t.Errorf("%q: got %v and %v, want the error %v", text, got.Time, err, want)
			}
		}
	}
	for order, want := range map[DateOrder]time.Month{DayFirst: time.February, MonthFirst: time.March} {
		if got, err := read("3/2/26 12:00", order); err != nil || got.Month() != want {
			t.Errorf("%s: got %v and %v", order, got.Time, err)
		}
	}
}

func TestDurations(t *testing.T) {
	for want, texts := range map[float64][]string{
		5400:   {"90m", "1h30m", "1h 30min", "1.5 hours", "1,5 h", "1 hour and 30 minutes", "1:30:00", "01:30:00", "pt1h30m", "5400s"},
		129600: {"1-12:00:00", "1-12:00", "1 day, 12:00:00", "36:00:00", "1.5d", "p1dt12h"},
	} {
		for _, text := range texts {
			if got, err := parseSeconds(text, ';'); err != nil || got != want {
				t.Errorf("%q: got %v and %v, want %v", text, got, err, want)
			}
		}
	}
	for want, texts := range map[error][]string{
		errTwoFields:   {"1:30"},
		errAmbiguous:   {"1,500 s"},
		errNotDuration: {"", "90", "0.0625", "1h30", "-1h", "p1m", "2 months", "1:30:00 am"},
	} {
		for _, text := range texts {
			if got, err := parseSeconds(text, ';'); !errors.Is(err, want) {
				t.Errorf("%q: got %v and %v, want the error %v", text, got, err, want)
			}
		}
	}
}
