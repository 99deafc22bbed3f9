package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/size"
)

type sizeOptions struct {
	measurements    []string
	services, board string
	headroom        size.Headroom
	routing         size.Routing
}

func newSizeCommand(cluster *cluster) *cobra.Command {
	options := sizeOptions{headroom: size.DefaultHeadroom, routing: size.Weighted}
	var objects objectOptions
	command := &cobra.Command{
		Use:   "size --measurements FILE --services FILE --board NAME",
		Short: "Choose the replicas that serve every service on the fewest GPUs",
		Long: fmt.Sprintf(`Choose the replicas that serve every service on the fewest GPUs. No cluster is needed.

Both files are CSV. The measurements, which kerf measure writes, have the columns
service, profile, rate and latency_ms, and optionally batch and processes. A profile
is as in 1g.10gb, or gpu for a whole one. The services have service, rate and
latency_ms: the requests a second to sustain, and the most that a row may take.

The limits are %d services and %d GPUs.`, size.MaxServices, size.MaxGPUs),
		Example: `  kerf size --measurements measurements.csv --services services.csv --board A100-80GB
  kerf size --measurements chat.csv --measurements embed.csv --services services.csv --board H100-80GB --headroom 30 -o json
  kerf size --measurements measurements.csv --services services.csv --board H100-80GB --print manifests,policy -f deployments.yaml`,
		Args: cobra.NoArgs,
	}
	format := addOutputFlag(command)
	flags := command.Flags()
	flags.StringArrayVar(&options.measurements, "measurements", nil, "CSV `FILE` of what one replica sustains; may be repeated")
	flags.StringVar(&options.services, "services", "", "CSV `FILE` of what each service needs")
	flags.StringVar(&options.board, "board", "", "`NAME` of the board that was measured, such as A100-80GB")
	flags.Var(&options.headroom, "headroom", "how much to provide above each rate")
	flags.Var(&options.routing, "routing", "how requests reach replicas: weighted by their rates, so that a service may mix sizes, or even, as through a Service")
	completeFlag(command, "routing", choices(string(size.Weighted), string(size.Even)))
	objects.addFlags(command)
	completeFlag(command, "board", choices(size.Boards()...))
	for _, name := range []string{"measurements", "services", "board"} {
		cobra.CheckErr(command.MarkFlagRequired(name))
	}

	command.RunE = func(command *cobra.Command, _ []string) error {
		if err := objects.read(command); err != nil {
			return err
		}
		plan, err := options.plan(command)
		if unserved, ok := errors.AsType[*size.UnservedError](err); ok {
			if err := write(command, format, unserved, printUnserved); err != nil {
				return err
			}
			return errNo
		}
		if err != nil {
			return err
		}
		if len(objects.kinds) > 0 {
			objects.Driver = cluster.driver
			return objects.print(command, format, plan)
		}
		return write(command, format, plan, printSizePlan)
	}
	return command
}

func (o sizeOptions) plan(command *cobra.Command) (*size.Plan, error) {
	model, err := size.LookupBoard(o.board)
	if err != nil {
		return nil, usagef("--board: %w", err)
	}
	rows, err := measurements.ReadAll(o.measurements)
	if err != nil {
		return nil, err
	}
	measured, err := size.NewMeasured(model, rows)
	if err != nil {
		return nil, err
	}
	needs, err := measured.ReadNeeds(o.services)
	if err != nil {
		return nil, err
	}
	warn(command, measured.Warnings...)
	// A bar that cannot be drawn is no reason to stop.
	bar := newProgressBar(command.ErrOrStderr(), "Searching", size.Steps)
	defer func() { _ = bar.Clear() }()
	return measured.Plan(command.Context(), needs, o.headroom, o.routing, func(steps int) { _ = bar.Set(steps) })
}
