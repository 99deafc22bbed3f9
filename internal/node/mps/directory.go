package mps

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"
)

// Directory is where the plugin and the supervisor meet. It has the same path
// in both and on the node, and a reboot empties it. The plugin writes the
// requests, and the supervisor everything else.
type Directory string

// DefaultDirectory is the one that the chart mounts.
const DefaultDirectory Directory = "/run/kerf/mps"

const requestExtension = ".json"

// Socket is where the supervisor listens.
func (d Directory) Socket() string {
	return filepath.Join(string(d), "api.sock")
}

// Homes holds a Home for each daemon.
func (d Directory) Homes() string {
	return filepath.Join(string(d), "daemons")
}

// Home returns the directory of a daemon.
func (d Directory) Home(daemon string) Home {
	return Home(filepath.Join(d.Homes(), filepath.Base(daemon)))
}

// Home is the directory of one daemon.
type Home string

// Pipes holds the sockets through which clients reach the daemon.
func (h Home) Pipes() string {
	return filepath.Join(string(h), "pipe")
}

// SharedMemory is the /dev/shm of the daemon and its clients.
func (h Home) SharedMemory() string {
	return filepath.Join(string(h), "shm")
}

// HookName is the program that keeps a daemon's containers to one user ID.
const HookName = "kerf-mps-hook"

// Hook is where the runtime finds that program.
func (h Home) Hook() string {
	return filepath.Join(string(h), HookName)
}

// Claims returns the UIDs of the claims that have a request.
func (d Directory) Claims() ([]string, error) {
	entries, err := os.ReadDir(d.requests())
	var uids []string
	for _, entry := range entries {
		if uid, ok := strings.CutSuffix(entry.Name(), requestExtension); ok {
			uids = append(uids, uid)
		}
	}
	return uids, unlessMissing(err)
}

// Read returns a claim's request, which is empty if it has none.
func (d Directory) Read(uid string) (request Request, err error) {
	stored, err := os.ReadFile(d.requestPath(uid))
	if err != nil {
		return request, unlessMissing(err)
	}
	if err := json.Unmarshal(stored, &request); err != nil {
		return request, fmt.Errorf("%s: %w", d.requestPath(uid), err)
	}
	return request, nil
}

func (d Directory) write(uid string, request Request) error {
	stored, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(d.requests(), 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(d.requestPath(uid), stored, 0o600, renameio.WithTempDir(d.requests()))
}

func (d Directory) remove(uid string) error {
	return unlessMissing(os.Remove(d.requestPath(uid)))
}

func (d Directory) requests() string {
	return filepath.Join(string(d), "requests")
}

func (d Directory) requestPath(uid string) string {
	return filepath.Join(d.requests(), filepath.Base(uid)+requestExtension)
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
