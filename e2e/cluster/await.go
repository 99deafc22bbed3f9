package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	pollInterval = 250 * time.Millisecond
	// patience bounds each wait. It suits two cores that are busy compiling.
	patience = 3 * time.Minute
)

// await repeats check until it succeeds, and otherwise reports its last failure.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, pollInterval, patience, true, func(ctx context.Context) (bool, error) {
		err := check(ctx)
		if ctx.Err() == nil {
			last = err
		}
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("wait for %s: %w", what, errors.Join(err, last))
	}
	return nil
}

// lastLogLines quotes the end of every log, where a program says why it gave up.
func (c *Cluster) lastLogLines() error {
	logs, err := filepath.Glob(c.path(machinesDir, "*", "disk", "var", "log", "*.log"))
	if err != nil || len(logs) == 0 {
		return err
	}
	var report strings.Builder
	for _, path := range logs {
		log, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		if log = bytes.TrimSpace(log); len(log) > 0 {
			fmt.Fprintf(&report, "\n%s\n    %.300s", path, log[bytes.LastIndexByte(log, '\n')+1:])
		}
	}
	return fmt.Errorf("the logs end with:%s", &report)
}
