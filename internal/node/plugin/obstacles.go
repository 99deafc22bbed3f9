package plugin

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/kerf-gpu/kerf/internal/node/preflight"
)

// preflightScans is how many scan intervals pass between searches for
// obstacles, which read the name of every process.
const preflightScans = 3

var errDisplaced = errors.New("NVIDIA's DRA driver has started under the same name; restarting to stand aside")

func (n *node) findObstacles(ctx context.Context) {
	var (
		found   []preflight.Obstacle
		runtime preflight.Runtime
	)
	if n.options.Preflight {
		node := preflight.Node{HostRoot: n.options.HostRoot, RegistryDir: n.options.registryDir()}
		runtime = node.Runtime(ctx)
		found = slices.Concat(node.Rivals(), runtime.Obstacles())
	}
	oldRuntime := n.runtime.Swap(&runtime)
	if old := n.obstacles.Swap(&found); old == nil || !slices.Equal(*old, found) || !reflect.DeepEqual(*oldRuntime, runtime) {
		n.changed()
	}
}

// obstructed returns why the node's GPUs must not be handed out, or nil.
func (n *node) obstructed() error {
	if found := *n.obstacles.Load(); len(found) > 0 {
		return errors.New(found[0].Message)
	}
	return nil
}

// nameTaken says that another driver serves the kubelet, and publishes, under
// this one's name. Each would take the other's calls and delete its slices.
func (n *node) nameTaken() bool {
	return n.options.DriverName == preflight.NVIDIADriverName &&
		slices.ContainsFunc(*n.obstacles.Load(), func(o preflight.Obstacle) bool { return o.Kind == preflight.DRADriver })
}

// keepChecking calls start once the driver's name is free, and ends the
// plugin if it is taken again.
func (n *node) keepChecking(ctx context.Context, start func()) error {
	for started := false; ; n.findObstacles(ctx) {
		switch taken := n.nameTaken(); {
		case taken && started:
			return errDisplaced
		case !taken && !started:
			start()
			started = true
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(preflightScans * n.options.ScanInterval):
		}
	}
}
