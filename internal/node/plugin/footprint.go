package plugin

import (
	"os"
	"runtime"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/incluster"
)

const (
	// gcPercent suits a heap that is nearly all long-lived copies of the slices.
	gcPercent = 30
	// maxProcs spares the caches and collectors that Go would set up for each of
	// a GPU node's hundred cores. Calls into NVML do not count against it.
	maxProcs = 4
)

// limitFootprint tunes Go for a program that runs on every node. GOGC and
// GOMAXPROCS override it.
func limitFootprint() {
	runtime.MemProfileRate = 0
	incluster.SetGCPercent(gcPercent)
	if os.Getenv("GOMAXPROCS") == "" && runtime.GOMAXPROCS(0) > maxProcs {
		runtime.GOMAXPROCS(maxProcs)
	}
	if err := unmapStartup(); err != nil {
		klog.V(1).InfoS("The pages of the start stay mapped", "err", err)
	}
}
