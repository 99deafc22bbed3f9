// Command kerf-sim builds and steers a simulated NVIDIA driver root.
package main

import (
	"fmt"
	"os"

	"github.com/kerf-gpu/kerf/internal/sim/cli"
)

func main() {
	if err := cli.New().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "kerf-sim:", err)
		os.Exit(1)
	}
}
