// Command kerf-cluster starts and stops the local cluster. The Makefile calls it.
package main

import (
	"context"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/demo"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

func newCommand() *cobra.Command {
	config := cluster.Config{Detach: true}
	out := log.New(os.Stdout, "", 0)
	root := &cobra.Command{Use: "kerf-cluster", Short: "Run Kubernetes with simulated GPUs on this machine", SilenceUsage: true}
	root.PersistentFlags().StringVar(&config.Dir, "dir", ".local", "directory of the cluster's state")
	root.AddCommand(&cobra.Command{
		Use:   "up BOARDS...",
		Short: "Start the cluster, with a node for each argument, and install Kerf",
		Args:  cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, nodes []string) error {
			config.Nodes = nodes
			return demo.Up(cmd.Context(), config, out)
		},
	}, &cobra.Command{
		Use:   "demo",
		Short: "Replace the cluster, and run the same pods under the stock scheduler and under Kerf's",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return demo.Run(cmd.Context(), config, out) },
	}, &cobra.Command{
		Use:   "down",
		Short: "Stop the cluster and delete its state",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cluster.Down(cmd.Context(), config.Dir) },
	})
	return root
}
