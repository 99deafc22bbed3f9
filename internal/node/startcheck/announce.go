package startcheck

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

const (
	// SocketName is where the plugin hears of starts, beside the hook.
	SocketName = "starts.sock"
	// AnnouncePatience is how long a container's start waits for the plugin.
	AnnouncePatience = 5 * time.Second
	// MarkerDir holds the mounts that say which claims and shares a container has.
	MarkerDir = "/dev/kerf/"
)

// Start tells the plugin of a container whose program is about to run. It has no
// amounts: the plugin takes those from the claims.
type Start struct {
	GPU     string   `json:"gpu"`
	PID     int      `json:"pid"`
	Markers []string `json:"markers"`
}

// Announce returns once the plugin has limited a container's memory, if the check
// in a hook's argument asks for that. It takes the state that a runtime gives a hook.
func Announce(argument string, state io.Reader) error {
	var c Check
	if err := json.Unmarshal([]byte(argument), &c); err != nil || c.Socket == "" {
		return err
	}
	start, err := readStart(state)
	if err != nil {
		return fmt.Errorf("read the container's state: %w", err)
	}
	start.GPU = c.UUID
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return os.NewSyscallError("socket", err)
	}
	connection := os.NewFile(uintptr(fd), c.Socket)
	defer connection.Close()
	if err := WithShortPath(c.Socket, func(path string) error { return unix.Connect(fd, &unix.SockaddrUnix{Name: path}) }); err != nil {
		return fmt.Errorf("call kerf-plugin: %w", err)
	}
	if err := connection.SetDeadline(time.Now().Add(AnnouncePatience)); err != nil {
		return err
	}
	if err := json.NewEncoder(connection).Encode(start); err != nil {
		return err
	}
	_, err = io.ReadAll(connection)
	return err
}

func readStart(input io.Reader) (Start, error) {
	var (
		state oci.State
		spec  oci.Spec
	)
	if err := json.NewDecoder(input).Decode(&state); err != nil {
		return Start{}, err
	}
	config, err := os.ReadFile(filepath.Join(state.Bundle, "config.json"))
	if err == nil {
		err = json.Unmarshal(config, &spec)
	}
	start := Start{PID: state.Pid}
	for _, mount := range spec.Mounts {
		if marker, ok := strings.CutPrefix(mount.Destination, MarkerDir); ok {
			start.Markers = append(start.Markers, marker)
		}
	}
	return start, err
}

// WithShortPath lends a name for a socket that fits an address, however deep the kubelet's directory is.
func WithShortPath(socket string, use func(path string) error) error {
	dir, err := os.Open(filepath.Dir(socket))
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(socket)))
}
