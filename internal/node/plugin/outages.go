package plugin

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	// startGrace lets the kubelet register the plugin, and kerf-mps start beside it.
	startGrace = 30 * time.Second
	// leastRoom holds the records and CDI specs of several claims.
	leastRoom = 1 << 20
)

// outages say what Prepare needs of the node besides its GPUs, and lacks. An empty one is none.
type outages struct {
	disk, hook, kubelet string
	mps                 string
	// mpsExpected says that kerf-mps should be running by now.
	mpsExpected bool
}

func (n *node) keepFindingOutages(ctx context.Context) {
	wait.UntilWithContext(ctx, n.findOutages, min(2*time.Second, n.options.ScanInterval))
}

func (n *node) findOutages(ctx context.Context) {
	settled := time.Since(n.started) > startGrace
	found := outages{
		disk: messageOf(errors.Join(writable(n.options.stateDir()), writable(n.options.CDIDir))),
		hook: messageOf(n.hooks.Err()),
		mps:  messageOf(n.preparer.MPS.Available(ctx)),
	}
	found.mpsExpected = found.mps != "" && settled && n.options.MPS
	if settled {
		found.kubelet = messageOf(n.kubelet.registered())
	}
	if old := n.outages.Swap(&found); old == nil || *old != found {
		n.changed()
	}
}

func messageOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// writable writes nothing, since the runtime reloads its specs at each change in their directory.
func writable(dir string) error {
	var disk unix.Statfs_t
	err := os.MkdirAll(dir, 0o755)
	if err == nil {
		err = unix.Access(dir, unix.W_OK)
	}
	if err == nil {
		err = unix.Statfs(dir, &disk)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%s cannot be written (%w); mend its file system", dir, err)
	// A file system that sets no limit reports a total of zero.
	case disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < leastRoom, disk.Files > 0 && disk.Ffree == 0:
		return fmt.Errorf("the disk of %s is full; make room on it", dir)
	default:
		return nil
	}
}

// troubles are those of every GPU on the node.
func (o outages) troubles() []trouble {
	var troubles []trouble
	for _, outage := range []struct{ value, message string }{{"disk", o.disk}, {"hook", o.hook}, {"kubelet", o.kubelet}} {
		if outage.message != "" {
			troubles = append(troubles, cannotPrepare(outage.value, outage.message, everyDevice))
		}
	}
	return troubles
}

func cannotPrepare(value, message string, blocks func(gpu.Device) bool) trouble {
	return trouble{
		Trouble: supply.Trouble{Key: gpu.CannotPrepareTaint, Value: value, Blocks: blocks},
		notice:  notice{"CannotPrepare", message},
	}
}

// err returns the first outage that keeps all claims from being prepared, or nil.
func (o outages) err() error {
	if troubles := o.troubles(); len(troubles) > 0 {
		return errors.New(troubles[0].message)
	}
	return nil
}

func (o outages) mpsNotice() notice {
	return notice{"MPSNotRunning", o.mps}
}

// limitMPS returns the GPU as claims can have it now.
func (o outages) limitMPS(g *gpu.GPU) *gpu.GPU {
	if o.mps == "" || g.MPS.Problem != "" {
		return g
	}
	limited := *g
	limited.MPS.Problem = o.mps
	return &limited
}
