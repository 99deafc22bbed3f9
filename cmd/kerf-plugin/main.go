// Command kerf-plugin is Kerf's kubelet plugin.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kerf-gpu/kerf/internal/node/plugin"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := plugin.NewCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}
