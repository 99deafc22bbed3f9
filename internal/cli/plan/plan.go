package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/replay"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Plan is a schedule on the pool, and the size that the pool would need.
type Plan struct {
	GPUs int `json:"gpus"`
	// Start is when the first job is ready, and Finish when the last one ends.
	Start  Time `json:"start"`
	Finish Time `json:"finish"`
	// FewestGPUs is nil if no schedule that was found meets every deadline. Obstacle then says why.
	FewestGPUs *int   `json:"fewestGPUs"`
	Obstacle   string `json:"obstacle,omitempty"`
	// LowerBoundGPUs is proved: no schedule on fewer meets every deadline.
	LowerBoundGPUs int `json:"lowerBoundGPUs,omitempty"`
	// Late names the jobs that end after their deadline, or never start.
	Late []string `json:"late"`
	// Jobs are in order of their start.
	Jobs     []Entry  `json:"jobs"`
	Warnings []string `json:"warnings,omitempty"`
}

// Time is a moment, in the form of the file's and as seconds since the plan's start.
type Time struct {
	Text    string `json:"time"`
	Seconds int64  `json:"seconds"`
}

// Entry is one job's part in a plan.
type Entry struct {
	Name     string `json:"name"`
	Ready    Time   `json:"ready"`
	Deadline Time   `json:"deadline"`
	*Run
	// Misfit says why a job has no Run.
	Misfit string `json:"misfit,omitempty"`
}

// Run is when and where a job runs.
type Run struct {
	Start       Time     `json:"start"`
	End         Time     `json:"end"`
	LateSeconds int64    `json:"lateSeconds"`
	Node        string   `json:"node"`
	Devices     []Device `json:"devices"`
}

// Device is a GPU of a node, or a part of one.
type Device struct {
	GPU            int    `json:"gpu"`
	GPUMilli       int    `json:"gpuMilli"`
	Profile        string `json:"profile,omitempty"`
	PlacementStart *int   `json:"placementStart,omitempty"`
}

// Plan schedules the jobs on a pool, and looks for the fewest GPUs that would do.
func (jobs *Jobs) Plan(ctx context.Context, pool *Pool) (*Plan, error) {
	p := newProblem(jobs.list, pool, pool.gpus)
	s, onTime, err := p.solve(ctx, false)
	if err != nil {
		return nil, err
	}
	plan := &Plan{GPUs: pool.gpus, Late: []string{}, Obstacle: obstacle(jobs.list, pool)}
	if plan.Obstacle == "" {
		most := MaxGPUs
		if onTime {
			plan.FewestGPUs, most = new(pool.gpus), pool.gpus-1
		}
		plan.LowerBoundGPUs = lowerBound(jobs.list)
		gpus, found, err := fewest(ctx, jobs.list, pool, plan.LowerBoundGPUs, most)
		switch {
		case err != nil:
			return nil, err
		case found != nil:
			plan.FewestGPUs = &gpus
			// The search can do better on a part of the pool than on all of it.
			if !onTime && gpus <= pool.gpus {
				s = found
			}
		case !onTime:
			plan.Obstacle = fmt.Sprintf("no schedule was found on up to %d GPUs, which is the limit", MaxGPUs)
		}
	}
	if pool.gpusOnly && slices.ContainsFunc(jobs.list, func(j job) bool { return j.Resources != placement.Resources{} }) {
		plan.Warnings = append(plan.Warnings, "the jobs' CPU and memory are ignored; give --nodes to have them counted")
	}
	jobs.describe(plan, p, pool, s)
	return plan, nil
}

// obstacle names a job that more of the pool's nodes would not help.
func obstacle(jobs []job, pool *Pool) string {
	mix := new(placement.History).Mix()
	for i, r := range pool.requestsOf(jobs) {
		if jobs[i].latestStart() < jobs[i].ready {
			return fmt.Sprintf("%q is late even if it starts as soon as it is ready", jobs[i].name)
		}
		if _, fits := placement.Place(pool.hardware.Nodes, r, mix); !fits {
			return fmt.Sprintf("%q fits no node: %s", jobs[i].name, misfit(pool.hardware.Nodes, r))
		}
	}
	return ""
}

func (jobs *Jobs) describe(plan *Plan, p *problem, pool *Pool, s schedule) {
	origin := slices.MinFunc(jobs.list, func(a, b job) int { return cmp.Compare(a.ready, b.ready) }).ready
	at := func(t seconds) Time { return Time{Text: jobs.format(t), Seconds: t - origin} }
	finish := origin
	for i, j := range jobs.list {
		entry := Entry{Name: j.name, Ready: at(j.ready), Deadline: at(j.deadline)}
		if s[i].Picks == nil {
			entry.Misfit = misfit(p.idle, p.requests[i])
		} else {
			finish = max(finish, s[i].end)
			entry.Run = &Run{Start: at(s[i].start), End: at(s[i].end), LateSeconds: max(0, s[i].end-j.deadline), Node: pool.nodeName(s[i].Node)}
		}
		for _, pick := range s[i].Picks {
			device := Device{GPU: pick.GPU, GPUMilli: j.size}
			if partition, is := replay.PartitionOf(pick); is {
				device.Profile, device.PlacementStart = partition.Profile, &partition.Start
			}
			entry.Devices = append(entry.Devices, device)
		}
		if entry.Run == nil || entry.LateSeconds > 0 {
			plan.Late = append(plan.Late, j.name)
		}
		plan.Jobs = append(plan.Jobs, entry)
	}
	plan.Start, plan.Finish = at(origin), at(finish)
	start := func(e Entry) seconds {
		if e.Run == nil {
			return plan.Finish.Seconds
		}
		return e.Start.Seconds
	}
	slices.SortStableFunc(plan.Jobs, func(a, b Entry) int { return cmp.Compare(start(a), start(b)) })
}

// format claims no date or zone that the file does not give.
func (jobs *Jobs) format(t seconds) string {
	moment, layout := time.Unix(t, 0).In(jobs.first.Location()), time.TimeOnly
	if jobs.first.HasZone {
		layout += "Z07:00"
	}
	if jobs.first.HasDate {
		return moment.Format(time.DateOnly + "T" + layout)
	}
	const day = 24 * 60 * 60
	year, month, date := moment.Date()
	if days := (time.Date(year, month, date, 0, 0, 0, 0, time.UTC).Unix() - time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC).Unix()) / day; days != 0 {
		return fmt.Sprintf("%s%+dd", moment.Format(layout), days)
	}
	return moment.Format(layout)
}
