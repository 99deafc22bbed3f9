package supervisor

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

// controlSocket is the one to which clients connect.
const controlSocket = "control"

// pipeLink is the pipe directory as a daemon knows it. A daemon listens before it
// can be given limits, and its first client fixes them, so this link leads to
// the staging directory, which no container has, until they are set.
func pipeLink(home mps.Home) string { return filepath.Join(string(home), "door") }
func staging(home mps.Home) string  { return filepath.Join(string(home), "staging") }

// stagePipes also removes the sockets and the PID file of an earlier daemon.
func stagePipes(home mps.Home) error {
	return errors.Join(empty(home.Pipes()), empty(staging(home)), renameio.Symlink(staging(home), pipeLink(home)))
}

// exposePipes moves a running daemon's files to where its clients look for them.
func exposePipes(home mps.Home) error {
	move := func(name string) error {
		return os.Rename(filepath.Join(staging(home), name), filepath.Join(home.Pipes(), name))
	}
	entries, err := os.ReadDir(staging(home))
	for _, entry := range entries {
		if entry.Name() != controlSocket {
			err = errors.Join(err, move(entry.Name()))
		}
	}
	if err := errors.Join(err, renameio.Symlink(home.Pipes(), pipeLink(home))); err != nil {
		return err
	}
	return move(controlSocket)
}

func empty(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
	}
	return err
}
