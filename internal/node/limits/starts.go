package limits

import (
	"context"
	"encoding/json"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/startcheck"
)

// ServeStarts hears kerf-start-hook on its socket in a directory, until ctx ends.
func (e *Enforcer) ServeStarts(ctx context.Context, dir string) error {
	socket := filepath.Join(dir, startcheck.SocketName)
	if err := os.RemoveAll(socket); err != nil {
		return err
	}
	var listener net.Listener
	err := startcheck.WithShortPath(socket, func(path string) (err error) {
		listener, err = new(net.ListenConfig).Listen(ctx, "unix", path)
		return err
	})
	if err != nil {
		return err
	}
	// The short path is no longer this socket's.
	listener.(*net.UnixListener).SetUnlinkOnClose(false)
	defer listener.Close()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	if err := os.Chmod(socket, 0o600); err != nil {
		return err
	}
	for {
		connection, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		} else if err != nil {
			return err
		}
		go e.hear(klog.FromContext(ctx), connection)
	}
}

// hear lets the container start by closing the connection.
func (e *Enforcer) hear(logger klog.Logger, connection net.Conn) {
	defer connection.Close()
	var start startcheck.Start
	err := connection.SetDeadline(time.Now().Add(startcheck.AnnouncePatience))
	if err == nil {
		err = json.NewDecoder(connection).Decode(&start)
	}
	if err == nil {
		err = e.limitAtStart(start)
	}
	if err != nil {
		logger.Error(err, "A container starts without the driver's limit; its memory is still sampled", "gpu", start.GPU, "pid", start.PID)
	}
}
