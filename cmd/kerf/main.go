// Command kerf is Kerf's command line for people.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/kerf-gpu/kerf/internal/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := cli.NewCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}
