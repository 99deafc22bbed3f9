package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/replay"
)

// churnLoad leaves room for the swings of random arrivals.
const churnLoad = 0.9

func newReplayCommand() *cobra.Command {
	var nodes, pods string
	var asIs, churn, autoscale bool
	var timing replay.Timing
	options := replay.Options{Mode: replay.Fill}
	command := &cobra.Command{
		Use:   "replay --nodes FILE --pods FILE",
		Short: "Measure how tightly a list of pods packs onto a list of nodes",
		Long: `Measure how tightly a list of pods packs onto a list of nodes. No cluster is needed.

Both files are CSV. Nodes have the columns sn, cpu_milli, memory_mib, gpu and model.
Pods have name, cpu_milli, memory_mib, num_gpu, and gpu_milli (thousandths of each
GPU) or profile (such as 1g.10gb, on nodes of the model H100). They may have
gpu_spec (allowed models, with | between them) and count (of such pods).`,
		Example: `  kerf replay --nodes deployments/traces/nodes.csv --pods deployments/traces/pods.csv
  kerf replay --nodes deployments/traces/h100-nodes.csv --pods deployments/traces/mig-uniform.csv --churn`,
		Args: cobra.NoArgs,
	}
	format := addOutputFlag(command)
	flags := command.Flags()
	flags.StringVar(&nodes, "nodes", "", "CSV `FILE` of nodes")
	flags.StringVar(&pods, "pods", "", "CSV `FILE` of pods")
	flags.StringVar((*string)(&options.Policy), "policy", string(replay.Kerf), fmt.Sprintf("one of %v", replay.Policies))
	flags.Float64Var(&options.Load, "load", 1.3, fmt.Sprintf("GPU requested over GPU capacity; %v with --churn, unless given", churnLoad))
	flags.IntVar(&options.Seeds, "seeds", 10, "number of runs to average")
	flags.BoolVar(&asIs, "as-is", false, "take nodes and pods in file order, once, without resampling")
	flags.BoolVar(&churn, "churn", false, "let pods drawn from the list arrive and leave at random")
	flags.BoolVar(&options.Consolidate, "consolidate", false, "with --churn, empty nodes by moving their pods; a pod lives an hour on average")
	flags.IntVar(&options.MovesPerHour, "moves-per-hour", 10, "with --consolidate, the most evictions in any hour")
	flags.Float64Var(&options.Unmovable, "unmovable", 0, "with --consolidate, the part of the pods that may not be moved, from 0 to 1")
	flags.BoolVar(&autoscale, "autoscale", false, "with --churn, switch nodes on and off, let starts and moves take time, and count node-hours")
	flags.DurationVar(&timing.StartUp.Duration, "start-up", 2*time.Minute, "with --autoscale, a pod's mean time to start")
	flags.DurationVar(&timing.NodeBoot.Duration, "node-boot", 5*time.Minute, "with --autoscale, a node's time to become ready")
	flags.DurationVar(&timing.ScaleDownDelay.Duration, "scale-down-delay", 10*time.Minute, "with --autoscale, how long an empty node stays on")
	cobra.CheckErr(command.MarkFlagRequired("nodes"))
	cobra.CheckErr(command.MarkFlagRequired("pods"))
	for _, other := range []string{"churn", "load", "seeds"} {
		command.MarkFlagsMutuallyExclusive("as-is", other)
	}

	command.RunE = func(command *cobra.Command, _ []string) error {
		switch {
		case asIs:
			options.Mode, options.Seeds = replay.AsIs, 1
		case churn:
			options.Mode = replay.Churn
			if !flags.Changed("load") {
				options.Load = churnLoad
			}
		}
		for _, name := range []string{"moves-per-hour", "unmovable"} {
			if flags.Changed(name) && !options.Consolidate {
				return usagef("--%s limits consolidation; add --consolidate", name)
			}
		}
		for _, name := range []string{"start-up", "node-boot", "scale-down-delay"} {
			if flags.Changed(name) && !autoscale {
				return usagef("--%s is for a cluster that autoscales; add --autoscale", name)
			}
		}
		if !options.Consolidate {
			options.MovesPerHour = 0
		}
		if autoscale {
			options.Timing = &timing
		}
		report, err := runReplay(command, nodes, pods, options)
		if err != nil {
			return err
		}
		return write(command, format, report, replay.Print)
	}
	return command
}

func runReplay(command *cobra.Command, nodes, pods string, options replay.Options) (*replay.Report, error) {
	if err := options.Validate(); err != nil {
		return nil, usageError{err}
	}
	trace, err := replay.Read(nodes, pods)
	if err != nil {
		return nil, err
	}
	warn(command, trace.Warnings...)
	// A bar that cannot be drawn is no reason to stop.
	bar := newProgressBar(command.ErrOrStderr(), "Replaying", options.Seeds*replay.Steps)
	defer func() { _ = bar.Clear() }()
	return replay.Run(command.Context(), trace, options, func() { _ = bar.Add(1) })
}
