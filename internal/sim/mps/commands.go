package mps

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// execute runs one command of the front end, and returns what it prints. Like
// NVIDIA's daemon, it drops a bad value in silence. An error is the simulator's
// own refusal.
func (d *daemon) execute(line string, ownUser bool) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	words := strings.Fields(line)
	is := func(name string, arguments int) bool { return len(words) == 1+arguments && words[0] == name }
	switch {
	case len(words) == 0:
		return "", nil
	case !ownUser:
		return "", errors.New("the simulator takes commands from the daemon's own user only")
	case is("get_server_list", 0):
		return fmt.Sprintln(d.serverPID), nil
	case is("get_client_list", 1) && words[1] == strconv.Itoa(d.serverPID):
		var list strings.Builder
		for _, pid := range d.connections {
			fmt.Fprintln(&list, pid)
		}
		return list.String(), nil
	case is("terminate_client", 2) && words[1] == strconv.Itoa(d.serverPID):
		return d.terminate(words[2])
	case is("set_default_active_thread_percentage", 1):
		if percentage, err := parsePercentage(words[1]); err == nil {
			d.defaults.threadPercentage = percentage
		}
		fallthrough
	case is("get_default_active_thread_percentage", 0):
		return fmt.Sprintf("%.1f\n", d.defaults.threadPercentage), nil
	case is("get_default_device_pinned_mem_limit", 1):
		if limit, ok := d.defaults.memory(words[1]); ok {
			return printMiB(*limit), nil
		}
		return "", nil
	case is("set_default_device_pinned_mem_limit", 2):
		amount, err := parseMiB(words[2])
		if limit, ok := d.defaults.memory(words[1]); ok && err == nil {
			*limit = amount
		}
		return "", err
	case is("quit", 0):
		d.quitting = true
		return "", nil
	case is("quit", 2) && words[1] == "-t":
		seconds, err := strconv.ParseUint(words[2], 10, 16)
		if err != nil {
			return "", fmt.Errorf("%q is not a number of seconds", words[2])
		}
		d.quitting = true
		// The extra moment lets this answer out first.
		time.AfterFunc(time.Duration(seconds)*time.Second+100*time.Millisecond, func() { d.end(errQuit) })
		return "", nil
	default:
		return fmt.Sprintf("Unknown command %q\n", words[0]), nil
	}
}

// terminate ends a client's work, and prints CUDA_SUCCESS as a number. The client
// fails at its next call. Source: NVIDIA's MPS guide, Client Early Termination.
func (d *daemon) terminate(client string) (string, error) {
	for connection, pid := range d.connections {
		if strconv.Itoa(pid) == client {
			return "0\n", unix.Shutdown(int(connection.Fd()), unix.SHUT_RDWR)
		}
	}
	return "", fmt.Errorf("the server has no client %s", client)
}

// printMiB rounds down to whole GiB from 1 GiB on, as NVIDIA's daemon does.
func printMiB(amount int) string {
	switch {
	case amount == 0:
		return ""
	case amount < 1<<10:
		return fmt.Sprintf("%dM\n", amount)
	default:
		return fmt.Sprintf("%dG\n", amount>>10)
	}
}
