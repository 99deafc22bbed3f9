package cost

import (
	"slices"
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/table"
)

// MaxOutcomes is the most rows that a file of outcomes may have.
const MaxOutcomes = 1_000_000

// Outcomes is what workloads delivered, in the order in which they finished.
type Outcomes struct {
	rows []outcome
	// zoned is nil until a time has been read.
	zoned *bool
}

type outcome struct {
	id, workload string
	// finished is zero for one that never did, and deadline for one that has none.
	finished, deadline time.Time
	passed             bool
}

// ReadOutcomes reads CSV or JSON Lines.
func ReadOutcomes(path string, order table.DateOrder) (*Outcomes, error) {
	format := table.Format{
		Required: []string{"id", "workload", "finished", "deadline", "passed"},
		Optional: []string{"namespace"},
		Aliases: map[string][]string{
			"finished": {"finish time", "finished at", "finish", "finished (UTC)", "finish time (UTC)"},
			"deadline": {"deadline (UTC)"},
		},
		JSONLines: true,
		MaxRows:   MaxOutcomes,
	}
	all := &Outcomes{}
	err := table.Read(path, format, func(row *table.Row) error {
		o := outcome{id: row.Text("id"), workload: row.Plain("workload")}
		if o.id == "" {
			row.Reject("id", "give each result an id, and its retries the same")
		}
		if o.workload == "" {
			row.Reject("workload", "name it, as in NAME, NAMESPACE/NAME or NAMESPACE/KIND/NAME")
		}
		if namespace := row.Plain("namespace"); namespace != "" && !strings.HasPrefix(o.workload, namespace+"/") {
			o.workload = namespace + "/" + o.workload
		}
		o.finished, o.deadline = all.instant(row, "finished", order), all.instant(row, "deadline", order)
		if row.Has("finished") || row.Has("passed") {
			o.passed = row.Bool("passed")
		}
		if o.passed && !row.Has("finished") {
			row.Reject("finished", "a result that passed needs the time at which it finished")
		}
		all.rows = append(all.rows, o)
		return nil
	})
	slices.SortStableFunc(all.rows, func(a, b outcome) int { return a.finished.Compare(b.finished) })
	return all, err
}

// instant refuses a time whose place in the window would be a guess.
func (all *Outcomes) instant(row *table.Row, column string, order table.DateOrder) time.Time {
	if !row.Has(column) {
		return time.Time{}
	}
	m := row.Moment(column, order)
	if all.zoned == nil {
		all.zoned = &m.HasZone
	}
	switch {
	case !m.HasDate:
		row.Reject(column, "add the date, as in 2026-03-02 17:00")
	case !m.HasClock:
		row.Reject(column, "it may mean the start or the end of that day; add a time, as in 17:00")
	case m.HasZone != *all.zoned:
		row.Reject(column, "some times have a zone and some do not; give one to all or to none")
	}
	return m.Time
}
