// Command kerf-start-hook is the OCI hook that keeps a container from starting
// on any device but its claim's, and has the plugin limit its GPU memory first.
//
// It runs on the node, whose libc may be older, or none, so it must import
// nothing that uses cgo, which includes the net package.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/kerf-gpu/kerf/internal/node/startcheck"
)

// directly runs the check in this process, with no time limit.
const directly = "--directly"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 2 && args[0] == directly:
		return startcheck.Verify(context.Background(), "/", args[1])
	case len(args) == 1:
		ctx, cancel := context.WithTimeout(context.Background(), startcheck.Patience)
		defer cancel()
		if err := startcheck.RunChild(ctx, exec.Command("/proc/self/exe", directly, args[0])); err != nil {
			return err
		}
		// A container may start while the plugin is down, which limits it once it is back.
		if err := startcheck.Announce(args[0], os.Stdin); err != nil {
			fmt.Fprintln(os.Stderr, "The container starts without the driver's limit on its GPU memory:", err)
		}
		return nil
	default:
		return errors.New("usage: kerf-start-hook CHECK")
	}
}
