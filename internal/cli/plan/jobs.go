// Package plan does the work of kerf plan: it finds when and where to run jobs that
// have deadlines, and how few GPUs would do. It never interrupts a job.
package plan

import (
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/replay"
	"github.com/kerf-gpu/kerf/internal/cli/table"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const (
	// MaxJobs is the most jobs that a file may have.
	MaxJobs = 2000
	// MaxDays bounds a runtime, and the distance of any time from the first job's.
	MaxDays = 366
)

// seconds is a duration, or a time since 1970. A long queue would overflow a time.Duration.
type seconds = int64

// Jobs is what a file asks for.
type Jobs struct {
	list []job
	// first sets the form and the zone of all times.
	first table.Moment
}

type job struct {
	name                     string
	ready, runtime, deadline seconds
	request
}

// request is for devices on one node, each of a size in thousandths of a GPU.
type request struct {
	placement.Resources
	count, size int
	profile     string
}

func (r request) demand() int { return r.count * r.size }

func (j job) latestStart() seconds { return j.deadline - j.runtime }

// Read reads a file of jobs.
func Read(path string, order table.DateOrder) (*Jobs, error) {
	format := table.Format{
		Required: []string{"name", "ready", "runtime", "deadline", "request"},
		Optional: []string{"cpu_milli", "memory_mib"},
		MaxRows:  MaxJobs,
	}
	jobs, lines := &Jobs{}, map[string]int{}
	return jobs, table.Read(path, format, func(row *table.Row) error {
		j := job{name: row.Text("name")}
		if line, taken := lines[j.name]; taken {
			row.Reject("name", "line %d has that name too; give each job its own", line)
		} else if j.name == "" {
			row.Reject("name", "give the job a name")
		}
		lines[j.name] = row.Line
		ready, deadline := row.Moment("ready", order), row.Moment("deadline", order)
		if len(jobs.list) == 0 {
			jobs.first = ready
		}
		if !deadline.HasClock {
			row.Reject("deadline", "it may mean the start or the end of that day; add a time, as in 17:00")
		}
		j.ready, j.deadline = jobs.comparable(row, "ready", ready), jobs.comparable(row, "deadline", deadline)
		if j.deadline <= j.ready {
			row.Reject("deadline", "that is not after ready, %q; correct it, or give both a date if it is on a later day", row.Text("ready"))
		}
		j.runtime = seconds(row.Duration("runtime", MaxDays) / time.Second)
		j.request = readRequest(row)
		j.MilliCPU, j.Memory = row.IntOr("cpu_milli", 0, replay.MaxAmount, 0), row.IntOr("memory_mib", 0, replay.MaxAmount, 0)<<20
		jobs.list = append(jobs.list, j)
		return nil
	})
}

// comparable refuses a time whose distance from the first would be a guess.
func (jobs *Jobs) comparable(row *table.Row, column string, m table.Moment) seconds {
	switch {
	case m.HasDate != jobs.first.HasDate:
		row.Reject(column, "some times have a date and some do not; give all a date")
	case m.HasZone != jobs.first.HasZone:
		row.Reject(column, "some times have a zone and some do not; give one to all or to none")
	case m.Sub(jobs.first.Time).Abs() > MaxDays*24*time.Hour:
		row.Reject(column, "that is more than %d days from when the first job is ready, which is the limit; check the year", MaxDays)
	}
	return m.Unix()
}

var (
	gpusPattern      = regexp.MustCompile(`^(\d*[.,]?\d+) ?(%)? ?(?:x? ?gpus?)?$`)
	partitionPattern = regexp.MustCompile(`^(?:(\d+) ?[x×*] ?)?(?:nvidia\.com/)?(?:mig[- ])?(\d+g\..+)$`)
	profiles         = replay.Profiles()
)

func readRequest(row *table.Row) request {
	r, text := request{count: 1}, row.Plain("request")
	if parts := partitionPattern.FindStringSubmatch(text); parts != nil {
		r.profile = strings.Replace(parts[2], "gb.", "gb+", 1)
		if r.size = profiles[r.profile]; r.size == 0 {
			row.Reject("request", "the profiles are an H100's; write one of %s", strings.Join(slices.Sorted(maps.Keys(profiles)), ", "))
		}
		if parts[1] != "" {
			r.count, _ = strconv.Atoi(parts[1]) // Too many digits give the largest int.
		}
	} else if parts := gpusPattern.FindStringSubmatch(text); parts != nil {
		// No request reaches 1,000, so either mark sets off decimals.
		gpus, _ := strconv.ParseFloat(strings.Replace(parts[1], ",", ".", 1), 64)
		if parts[2] != "" {
			gpus /= 100
		}
		if gpus > 1 && gpus != math.Trunc(gpus) {
			row.Reject("request", "a share is part of one GPU; write less than 1, or a whole number")
		}
		r.count, r.size = int(math.Ceil(min(gpus, replay.MaxAmount))), max(1, int(math.Ceil(min(gpus, 1)*placement.Whole-1e-6)))
	} else {
		row.Reject("request", "write whole GPUs as in 2, a share as in 0.25 or 25%%, or partitions as in 1g.10gb or 2x1g.10gb")
	}
	if r.count < 1 || r.count > replay.MaxNodeGPUs {
		row.Reject("request", "a job runs on one node; ask for more than nothing, and at most %d devices", replay.MaxNodeGPUs)
	}
	return r
}
