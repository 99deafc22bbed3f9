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
	code := cli.Run(ctx, os.Args, cli.Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
	stop()
	os.Exit(code)
}
