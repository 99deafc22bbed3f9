package mps

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	pidFile    = "nvidia-cuda-mps-control.pid"
	maxClients = 48
)

var errQuit = errors.New("quit")

// daemon is the control daemon. Unlike NVIDIA's, it starts its server at once
// and ends with it, so that it holds its devices for as long as it runs.
type daemon struct {
	multiUser bool
	serverPID int
	segment   string
	// devices have all of their memory.
	devices []DeviceLimit
	end     context.CancelCauseFunc

	mu sync.Mutex
	// vacated announces that a client has left.
	vacated  sync.Cond
	defaults defaults
	// active is what defaults were when the first client of owner came.
	active   *Limits
	owner    uint32
	quitting bool
	// connections are those of the clients, with their PIDs.
	connections map[*os.File]int
}

func runDaemon(pipes string, g generation, multiUser bool, log io.Writer) error {
	locked, err := lock(pipes)
	if err != nil {
		return err
	}
	defer locked.Close()
	if multiUser && os.Geteuid() != 0 {
		return errors.New("only root may run a multi-user server")
	}
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM)
	defer stop()
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	listener, err := listen()
	if err != nil {
		return err
	}
	if g.pidFile {
		if err := os.WriteFile(pidFile, []byte(strconv.Itoa(os.Getpid())), 0o644); err != nil {
			return err
		}
		defer os.Remove(filepath.Join(pipes, pidFile))
	}
	segment, err := os.CreateTemp("/dev/shm", "cuda.shm.")
	if err != nil {
		return err
	}
	defer os.Remove(segment.Name())
	if err := segment.Close(); err != nil {
		return err
	}

	d := &daemon{multiUser: multiUser, segment: segment.Name(), end: end, defaults: defaults{threadPercentage: 100}, connections: map[*os.File]int{}}
	d.vacated.L = &d.mu
	server, err := d.startServer(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(log, "Started server", d.serverPID)
	go d.serve(listener)
	err = server.wait()
	if cause := context.Cause(ctx); errors.Is(cause, errQuit) || errors.Is(cause, context.Canceled) {
		return nil
	}
	return errors.Join(context.Cause(ctx), err)
}

type serverProcess struct {
	*exec.Cmd
	complaint bytes.Buffer
}

func (s *serverProcess) wait() error {
	return fmt.Errorf("the server has ended: %w: %s", s.Wait(), bytes.TrimSpace(s.complaint.Bytes()))
}

func (d *daemon) startServer(ctx context.Context) (*serverProcess, error) {
	// NVIDIA's daemon looks for its server on the PATH alone, not beside itself.
	server := &serverProcess{Cmd: exec.CommandContext(ctx, "nvidia-cuda-mps-server")}
	server.Stderr = &server.complaint
	server.Cancel = func() error { return server.Process.Signal(unix.SIGTERM) }
	report, err := server.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := server.Start(); err != nil {
		return nil, err
	}
	if json.NewDecoder(report).Decode(&d.devices) != nil {
		return nil, server.wait()
	}
	d.serverPID = server.Process.Pid
	return server, nil
}

func (d *daemon) serve(listener *os.File) {
	for {
		connection, peer, err := accept(listener)
		if err != nil {
			d.end(err)
			return
		}
		go d.converse(connection, peer)
	}
}

func (d *daemon) converse(connection *os.File, peer *unix.Ucred) {
	defer connection.Close()
	defer d.endIfIdle()
	var (
		q question
		a answer
	)
	err := json.NewDecoder(connection).Decode(&q)
	switch {
	case err != nil:
	case q.Join:
		if a, err = d.admit(connection, peer); err == nil {
			defer d.dismiss(connection)
		}
	default:
		a.Output, err = d.execute(q.Command, int(peer.Uid) == os.Geteuid())
	}
	if err != nil {
		a.Error = err.Error()
	}
	if json.NewEncoder(connection).Encode(a) == nil {
		// However the connection ends, the peer is gone.
		_, _ = io.Copy(io.Discard, connection)
	}
}

func (d *daemon) admit(connection *os.File, peer *unix.Ucred) (answer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	otherUser := func() bool { return !d.multiUser && peer.Uid != d.owner }
	// By the manual page, another user's client is queued until the server has none.
	for otherUser() && len(d.connections) > 0 {
		d.vacated.Wait()
	}
	switch {
	case d.quitting:
		return answer{}, errors.New("the daemon is shutting down")
	case peer.Pid == 0:
		return answer{}, errors.New("the client is outside the daemon's PID namespace")
	case len(d.connections) == maxClients:
		return answer{}, fmt.Errorf("the server has its %d clients", maxClients)
	case otherUser() || d.active == nil:
		d.active, d.owner = new(d.defaults.on(d.devices)), peer.Uid
	}
	d.connections[connection] = int(peer.Pid)
	return answer{Limits: *d.active, Segment: d.segment}, nil
}

func (d *daemon) dismiss(connection *os.File) {
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.connections, connection)
	d.vacated.Broadcast()
}

func (d *daemon) endIfIdle() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.quitting && len(d.connections) == 0 {
		d.end(errQuit)
	}
}
