// Package supervisor is kerf-mps: it keeps one MPS daemon running for each
// that the node's claims request. It needs neither NVML nor the API server.
package supervisor

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/gofrs/flock"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

const (
	lockRetry = 100 * time.Millisecond
	// rereadInterval bounds how long a request goes unseen if the plugin dies
	// between changing it and calling.
	rereadInterval = 10 * time.Second
)

// Config says where the supervisor finds things.
type Config struct {
	Dir mps.Directory
	// HostRoot is where the node's / is mounted. DriverRoot, if set, is a path on the node.
	HostRoot, DriverRoot string
	// Hook is kerf-mps-hook, unless that lies beside this program.
	Hook string
}

// Run supervises until ctx ends, and then stops every daemon. It listens from
// before the first daemon starts until the last has ended, so the plugin can
// take a refused call to mean that none runs.
func Run(ctx context.Context, config Config) error {
	if err := os.MkdirAll(config.Dir.Homes(), 0o755); err != nil {
		return err
	}
	lock := flock.New(config.Dir.Socket() + ".lock")
	if _, err := lock.TryLockContext(ctx, lockRetry); err != nil {
		return fmt.Errorf("wait for the node's other kerf-mps to end: %w", err)
	}
	defer lock.Close()
	if err := os.RemoveAll(config.Dir.Socket()); err != nil {
		return err
	}
	listener, err := net.Listen("unix", config.Dir.Socket())
	if err != nil {
		return err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := newSupervisor(ctx, config)
	mux := http.NewServeMux()
	mux.HandleFunc("POST "+mps.SyncPath+"{uid}", s.serveSync)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	served := make(chan error, 1)
	s.reread()
	go func() {
		served <- server.Serve(listener)
		cancel()
	}()
	klog.FromContext(ctx).Info("Serving", "socket", config.Dir.Socket())

	ticker := time.NewTicker(rereadInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
			s.reread()
		case <-ctx.Done():
		}
	}
	s.drain()
	closed := server.Close()
	if err := <-served; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return closed
}

func (s *supervisor) serveSync(w http.ResponseWriter, r *http.Request) {
	if err := s.sync(r.Context(), r.PathValue("uid")); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
