package prometheus

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
)

// Backfill serves a history in the OpenMetrics format, scrapes nothing, and
// keeps its files in dir. It needs no cluster.
func Backfill(ctx context.Context, history []byte, dir string) (*Server, error) {
	if err := errors.Join(os.WriteFile(filepath.Join(dir, "history.om"), history, 0o600),
		os.WriteFile(filepath.Join(dir, "prometheus.yml"), nil, 0o600)); err != nil {
		return nil, err
	}
	// promtool reads the whole file once for each block.
	blocks := Command(ctx, "promtool", "tsdb", "create-blocks-from", "--max-block-duration=2000h", "openmetrics", "history.om", "data")
	blocks.Dir = dir
	if output, err := blocks.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("promtool: %w: %s", err, output)
	}
	s, err := launch(ctx, dir, func(start func() error) error { return start() }, new(net.Dialer).DialContext)
	if err != nil {
		return nil, err
	}
	return s.await(ctx, func() error {
		_, err := s.Query(ctx, "up")
		return err
	})
}
