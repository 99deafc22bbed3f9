// Command kerf-mps-hook is the OCI hook of a container with an MPS share, where
// the driver's MPS serves one user ID at a time.
//
// It runs on the node, whose libc may be older, or none, so it must import
// nothing that uses cgo, which includes the net package.
package main

import (
	"fmt"
	"os"

	"github.com/kerf-gpu/kerf/internal/node/mps/onlyuser"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "Usage: kerf-mps-hook DIRECTORY < CONTAINER_STATE")
		os.Exit(2)
	}
	if err := onlyuser.Admit(os.Args[1], os.Stdin); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
