package plugin

import (
	"fmt"
	"os"
	"strconv"
	"syscall"

	"k8s.io/klog/v2"
)

// reexec replaces this process with a fresh one, which is the only sure way to
// be rid of NVML and of the files that it opened. Exiting would do too, but the
// kubelet delays restarts by up to five minutes, in which no GPU pod could end.
func reexec(logger klog.Logger, cause error) error {
	logger.Info("Starting afresh", "cause", cause)
	klog.Flush()
	program, err := os.Executable()
	if err != nil {
		return fmt.Errorf("%w; start afresh: %w", cause, err)
	}
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return fmt.Errorf("%w; start afresh: %w", cause, err)
	}
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	return fmt.Errorf("%w; start afresh: %w", cause, syscall.Exec(program, os.Args, os.Environ()))
}
