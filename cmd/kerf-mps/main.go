// Command kerf-mps runs a node's MPS daemons for Kerf's plugin.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kerf-gpu/kerf/internal/node/mps/supervisor"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := supervisor.NewCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}
