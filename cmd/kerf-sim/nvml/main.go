// Command nvml is the simulated libnvidia-ml.so.1. Build it with
// -buildmode=c-shared, as kerf-sim-nvml.so.
package main

import (
	_ "github.com/kerf-gpu/kerf/internal/sim/libnvml" // exports NVML's functions
)

func main() {}
