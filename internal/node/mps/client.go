package mps

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"syscall"
)

// SyncPath is the supervisor's only call, with a claim's UID appended. A POST
// to it returns once the daemons match that claim's request, or its lack of one.
const SyncPath = "/v1/sync/"

// ErrNoSupervisor says that nothing on the node runs MPS daemons.
var ErrNoSupervisor = errors.New("MPS is not running on this node; check that the chart value mps.enabled is true, and that the node has a running kerf-mps pod")

// Available returns nil if a supervisor listens.
func (d Directory) Available(ctx context.Context) error {
	connection, err := d.dial(ctx)
	if err != nil {
		return err
	}
	return connection.Close()
}

// Start returns once a claim's daemons accept clients. They are kept running until Stop.
func (d Directory) Start(ctx context.Context, uid string, request Request) error {
	if err := d.write(uid, request); err != nil {
		return fmt.Errorf("write the request for MPS: %w", err)
	}
	if err := d.sync(ctx, uid); err != nil {
		return err
	}
	for _, daemon := range request.Daemons {
		// No upgrade replaces the supervisor, so it may know less than the plugin.
		if _, err := os.Stat(d.Home(daemon.Name).Hook()); daemon.OnlyUser && err != nil {
			return fmt.Errorf("the node's kerf-mps pod is too old for MPS shares on this driver; delete it, so that it is replaced: %w", err)
		}
	}
	return nil
}

// Stop returns once the daemons that no other claim needs have ended.
func (d Directory) Stop(ctx context.Context, uid string) error {
	if err := d.remove(uid); err != nil {
		return fmt.Errorf("remove the request for MPS: %w", err)
	}
	// Daemons end with their supervisor, and the next one finds no request.
	if err := d.sync(ctx, uid); !errors.Is(err, ErrNoSupervisor) {
		return err
	}
	return nil
}

func (d Directory) sync(ctx context.Context, uid string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://kerf-mps"+SyncPath+url.PathEscape(uid), nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{
		DialContext:       func(ctx context.Context, _, _ string) (net.Conn, error) { return d.dial(ctx) },
		DisableKeepAlives: true,
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("call kerf-mps: %w", err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	cause, _ := io.ReadAll(response.Body)
	return fmt.Errorf("%s; see the log of the node's kerf-mps pod", bytes.TrimSpace(cause))
}

func (d Directory) dial(ctx context.Context) (net.Conn, error) {
	connection, err := new(net.Dialer).DialContext(ctx, "unix", d.Socket())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED) {
		return nil, ErrNoSupervisor
	}
	return connection, err
}
