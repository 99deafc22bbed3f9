package supervisor

import (
	"context"
	"fmt"
	"strconv"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

// setLimits reaches only servers that start afterwards, as the first client
// connects. Each limit is read back, since a rejected command also exits 0.
func (c control) setLimits(ctx context.Context, daemon mps.Daemon) error {
	if want := daemon.ThreadPercentage; want > 0 {
		err := c.set(ctx, "default_active_thread_percentage", strconv.Itoa(want), func(answer string) bool {
			got, err := strconv.ParseFloat(answer, 64)
			return err == nil && got == float64(want)
		})
		if err != nil {
			return err
		}
	}
	// Drivers 535 and 550 ignore a UUID here. An ordinal counts in CUDA_VISIBLE_DEVICES.
	for ordinal, device := range daemon.Devices {
		if device.Memory == 0 {
			continue
		}
		err := c.set(ctx, fmt.Sprint("default_device_pinned_mem_limit ", ordinal), device.Memory.String(), func(answer string) bool {
			// From 1 GiB on, the daemon answers in whole GiB, rounded down.
			gibibytes := device.Memory >> 10
			return answer == device.Memory.String() || gibibytes > 0 && answer == fmt.Sprintf("%dG", gibibytes)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (c control) set(ctx context.Context, setting, value string, took func(answer string) bool) error {
	line := "set_" + setting + " " + value
	remark, err := c.send(ctx, line)
	if err != nil {
		return err
	}
	answer, err := c.send(ctx, "get_"+setting)
	if err == nil && !took(answer) {
		err = fmt.Errorf("the daemon did not take a limit: it answered %q with %q, and reads it back as %q; change or remove the limit in mpsConfig", line, remark, answer)
	}
	return err
}
