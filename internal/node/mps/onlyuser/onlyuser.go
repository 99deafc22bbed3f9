// Package onlyuser is kerf-mps-hook: it keeps the containers of a single-user MPS
// daemon to one user ID. The daemon would leave another user's CUDA program
// waiting with no error, and only the runtime knows a container's user.
package onlyuser

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// container is known by its first process.
type container struct {
	PID int `json:"pid"`
	// Started tells that process from a later one with its PID.
	Started string `json:"started"`
	User    uint32 `json:"user"`
}

// Admit enters a container in a directory, unless one of another user ID that
// is entered there still runs. It takes the state that a runtime gives a hook.
func Admit(dir string, state io.Reader) error {
	newcomer, err := identify(state)
	if err != nil {
		return fmt.Errorf("find the container's user ID: %w", err)
	}
	file, err := os.OpenFile(filepath.Join(dir, "containers.json"), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX); err != nil {
		return os.NewSyscallError("flock", err)
	}
	// The decoder stops after one list, before what is left of a longer one.
	var entered []container
	if err := json.NewDecoder(file).Decode(&entered); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	running := []container{newcomer}
	for _, c := range entered {
		if started, err := startOf(c.PID); err != nil || started != c.Started {
			continue
		}
		if c.User != newcomer.User {
			return fmt.Errorf("this node's driver serves the MPS shares of a GPU to one user ID at a time, which is now %d, and this container has %d; "+
				"set runAsUser to %[1]d, or select devices whose attribute mpsSupport is MultiUser", c.User, newcomer.User)
		}
		running = append(running, c)
	}
	stored, err := json.Marshal(running)
	if err == nil {
		_, err = file.WriteAt(stored, 0)
	}
	return err
}

func identify(input io.Reader) (container, error) {
	var (
		state oci.State
		spec  oci.Spec
	)
	if err := json.NewDecoder(input).Decode(&state); err != nil {
		return container{}, err
	}
	config, err := os.ReadFile(filepath.Join(state.Bundle, "config.json"))
	if err == nil {
		err = json.Unmarshal(config, &spec)
	}
	if err != nil {
		return container{}, err
	}
	started, err := startOf(state.Pid)
	return container{PID: state.Pid, Started: started, User: userOnNode(spec)}, err
}

// userOnNode is the ID that the daemon sees, also of a pod in a user namespace.
func userOnNode(spec oci.Spec) (user uint32) {
	if spec.Process != nil {
		user = spec.Process.User.UID
	}
	if spec.Linux == nil {
		return user
	}
	for _, mapping := range spec.Linux.UIDMappings {
		if user >= mapping.ContainerID && user-mapping.ContainerID < mapping.Size {
			return user - mapping.ContainerID + mapping.HostID
		}
	}
	return user
}

// startOf returns the time at which a running process started.
func startOf(pid int) (string, error) {
	// These count from the end of the program's name, which may hold anything.
	const stateField, startField = 0, 19
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return "", err
	}
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startField || string(fields[stateField]) == "Z" {
		return "", fmt.Errorf("process %d has ended", pid)
	}
	return string(fields[startField]), nil
}
