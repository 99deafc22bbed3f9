// Command kerf-init is the first process of each machine in a local cluster.
package main

import (
	"log"
	"runtime"

	"github.com/kerf-gpu/kerf/e2e/machine"
)

// Locking during initialisation is the only way to be sure of the main thread.
func init() { runtime.LockOSThread() }

func main() { log.Fatal(machine.Init()) }
