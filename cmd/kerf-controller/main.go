// Command kerf-controller plans each node's GPUs, consolidates, and serves admission and the KEDA scaler.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kerf-gpu/kerf/internal/controller"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := controller.NewCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}
