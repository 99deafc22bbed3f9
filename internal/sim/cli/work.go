package cli

import (
	"cmp"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/sim/work"
)

func (a *app) workCommand() *cobra.Command {
	var config work.Config
	cmd := &cobra.Command{
		Use:   "work",
		Short: "Run as a GPU process on this container's devices, until stopped",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			config.Root = cmp.Or(a.root, "/")
			return work.Run(ctx, config, cmd.OutOrStdout())
		},
	}
	config.Load.AddFlags(cmd.Flags())
	cmd.Flags().StringSliceVar(&config.Devices, "device", nil, "use only the device with this `UUID`; may be repeated")
	cmd.Flags().StringVar(&config.Listen, "listen", "", "serve POST /load and vLLM's GET /metrics at this `address`, such as :8000")
	return cmd
}
