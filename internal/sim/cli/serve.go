package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/sim/serve"
	"github.com/kerf-gpu/kerf/internal/sim/work"
)

func (a *app) serveCommand() *cobra.Command {
	var (
		config work.Config
		model  serve.Model
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve an imaginary model of known capacity on this container's devices, until stopped",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := model.Check(); err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			config.Root = cmp.Or(a.root, "/")
			config.AddRoutes = func(mux *http.ServeMux, compute float64) {
				model.AddRoutes(mux, compute)
				fmt.Fprintf(cmd.OutOrStdout(), "Serving up to %.6g requests a second, of no real model\n", model.Capacity(compute))
			}
			return work.Run(ctx, config, cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	config.Load.AddFlags(flags)
	flags.StringVar(&config.Listen, "listen", ":8000", "the `address` to serve at")
	flags.Float64Var(&model.Rate, "rate", 100, "the `requests` a second that a whole GPU serves in batches of one")
	flags.IntVar(&model.Batch, "batch", 1, "the most `requests` in a batch")
	flags.IntVar(&model.Tokens, "tokens", 8, "the `number` of tokens in a completion")
	flags.DurationVar(&model.TokenTime, "token-time", 10*time.Millisecond, "the `time` between two tokens")
	return cmd
}
