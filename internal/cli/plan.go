package cli

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/plan"
	"github.com/kerf-gpu/kerf/internal/cli/table"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const timelineWidth = 30

func newPlanCommand() *cobra.Command {
	var jobsPath, nodesPath string
	var gpus, perNode int
	var order table.DateOrder
	command := &cobra.Command{
		Use:   "plan --jobs FILE (--gpus N | --nodes FILE)",
		Short: "Schedule jobs that have deadlines, and find how few GPUs would do",
		Long: fmt.Sprintf(`Schedule jobs that have deadlines, and find how few GPUs would do. No cluster is needed.

The file is CSV, with the columns name, ready, runtime, deadline and request, and
optionally cpu_milli and memory_mib. Times are as in 2026-03-02 17:00 or 17:00, and
runtimes as in 1h30m. A request is whole GPUs (2), a share (0.25 or 25%%) or
partitions of an H100 (1g.10gb or 2x1g.10gb). A job runs on one node, uninterrupted.

The limits are %d jobs, %d GPUs and %d days.`, plan.MaxJobs, plan.MaxGPUs, plan.MaxDays),
		Example: `  kerf plan --jobs deployments/queues/jobs.csv --gpus 4
  kerf plan --jobs deployments/queues/jobs.csv --nodes deployments/traces/h100-nodes.csv -o json`,
		Args: cobra.NoArgs,
	}
	format := addOutputFlag(command)
	flags := command.Flags()
	flags.StringVar(&jobsPath, "jobs", "", "CSV `FILE` of jobs")
	flags.IntVar(&gpus, "gpus", 0, "size of a pool of H100s")
	flags.IntVar(&perNode, "gpus-per-node", 8, "GPUs on each node of that pool")
	flags.StringVar(&nodesPath, "nodes", "", "CSV `FILE` of the pool's nodes, as for replay")
	addDateOrderFlag(command, &order)
	cobra.CheckErr(command.MarkFlagRequired("jobs"))
	command.MarkFlagsOneRequired("gpus", "nodes")
	command.MarkFlagsMutuallyExclusive("nodes", "gpus")
	command.MarkFlagsMutuallyExclusive("nodes", "gpus-per-node")

	command.RunE = func(command *cobra.Command, _ []string) error {
		pool, err := plan.NewPool(gpus, perNode)
		if flags.Changed("nodes") {
			pool, err = plan.ReadPool(nodesPath)
		}
		if err != nil {
			return err
		}
		jobs, err := plan.Read(jobsPath, order)
		if err != nil {
			return err
		}
		schedule, err := jobs.Plan(command.Context(), pool)
		if err != nil {
			return err
		}
		warn(command, schedule.Warnings...)
		return write(command, format, schedule, printPlan)
	}
	return command
}

func printPlan(out io.Writer, schedule *plan.Plan) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "JOB\tSTART\tEND\tNODE\tGPUS\tTIMELINE")
	var late []string
	for _, job := range schedule.Jobs {
		name := oneLine(job.Name)
		if job.Run == nil {
			late = append(late, fmt.Sprintf("  %s\tnever starts: %s\n", name, job.Misfit))
			continue
		}
		if job.LateSeconds > 0 {
			late = append(late, fmt.Sprintf("  %s\tdue at %s, late by %s\n", name, job.Deadline.Text, delayText(job.LateSeconds)))
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n", name, job.Start.Text, job.End.Text, oneLine(job.Node), devicesText(job.Devices), timeline(job, schedule.Finish.Seconds))
	}
	fmt.Fprintf(w, "\nGPUs\t%d\nFinished\t%s\n", schedule.GPUs, schedule.Finish.Text)
	switch {
	case schedule.FewestGPUs == nil:
		fmt.Fprintf(w, "Fewest GPUs on time\tnone: %s\n", schedule.Obstacle)
	case *schedule.FewestGPUs == schedule.LowerBoundGPUs:
		fmt.Fprintf(w, "Fewest GPUs on time\t%d\n", *schedule.FewestGPUs)
	default:
		fmt.Fprintf(w, "Fewest GPUs on time\t%d found (no fewer than %d would do)\n", *schedule.FewestGPUs, schedule.LowerBoundGPUs)
	}
	fmt.Fprintf(w, "Late jobs\t%d of %d\n%s", len(late), len(schedule.Jobs), strings.Join(late, ""))
	return w.Flush()
}

// timeline has dots while a job waits, # while it runs, and ! once it is late.
func timeline(job plan.Entry, total int64) string {
	column := func(t plan.Time) int { return int(min(t.Seconds, total) * timelineWidth / total) }
	start := column(job.Start)
	end := max(start+1, column(job.End))
	due := end
	if job.LateSeconds > 0 {
		due = max(start, min(end-1, column(job.Deadline)))
	}
	return "|" + strings.Repeat(" ", column(job.Ready)) + strings.Repeat(".", start-column(job.Ready)) +
		strings.Repeat("#", due-start) + strings.Repeat("!", end-due) + strings.Repeat(" ", timelineWidth-end) + "|"
}

func devicesText(list []plan.Device) string {
	var gpus []string
	for _, device := range list {
		gpus = append(gpus, strconv.Itoa(device.GPU))
	}
	text := strings.Join(gpus, ",")
	switch first := list[0]; {
	case first.Profile != "":
		return fmt.Sprintf("%s (%s)", text, first.Profile)
	case first.GPUMilli < placement.Whole:
		return fmt.Sprintf("%s (%g%%)", text, float64(first.GPUMilli)*100/placement.Whole)
	}
	return text
}

func delayText(seconds int64) string {
	const day = 24 * 60 * 60
	rest := time.Duration(seconds%day) * time.Second
	if seconds >= day {
		return fmt.Sprintf("%dd%v", seconds/day, rest)
	}
	return rest.String()
}
