package mps

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// execute runs one command of the front end, and returns what it prints.
func (d *daemon) execute(line string) (string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	words := strings.Fields(line)
	is := func(name string, arguments int) bool { return len(words) == 1+arguments && words[0] == name }
	switch {
	case is("get_server_list", 0):
		return fmt.Sprintln(d.serverPID), nil
	case is("get_default_active_thread_percentage", 0):
		return fmt.Sprintf("%.1f\n", d.defaults.ThreadPercentage), nil
	case is("set_default_active_thread_percentage", 1):
		percentage, err := parsePercentage(words[1])
		if err != nil {
			return "", err
		}
		d.defaults.ThreadPercentage = percentage
		return fmt.Sprintf("%.1f\n", percentage), nil
	case is("get_default_device_pinned_mem_limit", 1):
		device, err := d.defaults.device(words[1])
		if err != nil {
			return "", err
		}
		return fmt.Sprintf("%dM\n", device.MemoryMiB), nil
	case is("set_default_device_pinned_mem_limit", 2):
		return "", d.setMemory(words[1], words[2])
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
		return "", fmt.Errorf("invalid command %q", line)
	}
}

func (d *daemon) setMemory(name, value string) error {
	device, err := d.defaults.device(name)
	if err != nil {
		return err
	}
	limit, err := parseMiB(value)
	if err == nil {
		device.MemoryMiB = min(limit, d.sizes[device.UUID])
	}
	return err
}
