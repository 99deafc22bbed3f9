package nodecheck

import (
	"context"
	"os"

	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/preflight"
)

func checkMPS(ctx context.Context, root nvidia.Root) Result {
	switch mps, err := root.MPS(ctx); {
	case err != nil:
		return Warned.of("mps", "Kerf would offer no MPS here: %v", err)
	case !mps.MultiUser:
		return Passed.of("mps", "the programs run; this driver has no multi-user mode")
	default:
		return Passed.of("mps", "the programs run, and have a multi-user mode")
	}
}

func checkRuntime(ctx context.Context, node preflight.Node) Result {
	runtime := node.Runtime(ctx)
	switch obstacles := runtime.Obstacles(); {
	case len(obstacles) > 0:
		return Failed.of("runtime", "%s", obstacles[0].Message)
	case runtime.EnableCDI == nil && len(runtime.SpecDirs) == 0:
		return Unchecked.of("runtime", "nothing at the usual sockets of containerd, k3s, k0s or CRI-O says whether CDI is on; see that the node runs CRI-O, or containerd 2.0 or later")
	default:
		return Passed.of("runtime", "CDI is on")
	}
}

// checkRivals only warns: the other allocator is what Kerf is about to replace.
func checkRivals(node preflight.Node) []Result {
	var results []Result
	for _, rival := range node.Rivals() {
		results = append(results, Warned.of("allocators", "%s", rival.Message))
	}
	switch {
	case len(results) > 0:
		return results
	case os.Geteuid() != 0:
		return []Result{Unchecked.of("allocators", "only root can reach their sockets")}
	default:
		return []Result{Passed.of("allocators", "none of NVIDIA's GPU allocators runs here")}
	}
}
