// Command tools, built as kerf-sim-tools, stands in for the programs of
// NVIDIA's driver. It acts on the name that it is called by.
//
// It runs in containers without a C library, so it must import nothing that
// uses cgo, which includes the net package.
package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/kerf-gpu/kerf/internal/sim/smi"
)

func main() {
	switch name := filepath.Base(os.Args[0]); name {
	case "nvidia-smi":
		os.Exit(smi.Main(os.Args[1:], os.Stdout))
	default:
		fmt.Fprintf(os.Stderr, "%s: run this program as nvidia-smi, from a driver root made by kerf-sim init\n", name)
		os.Exit(2)
	}
}
