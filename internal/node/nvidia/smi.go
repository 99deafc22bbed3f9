package nvidia

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

const commandTimeout = 20 * time.Second

// timeSlices are in the order of nvidia-smi's numbers. NVML has no call for them.
var timeSlices = []gpu.TimeSlice{gpu.TimeSliceDefault, gpu.TimeSliceShort, gpu.TimeSliceMedium, gpu.TimeSliceLong}

var timeSliceRow = regexp.MustCompile(`(?i)Timeslice\s+(\w+)`)

// TimeSlice reads the GPU's time-slice interval.
func (h *Handle) TimeSlice() (gpu.TimeSlice, error) {
	output, err := h.computePolicy("-l")
	if err != nil {
		return "", err
	}
	if row := timeSliceRow.FindSubmatch(output); row != nil {
		for _, interval := range timeSlices {
			if strings.EqualFold(string(row[1]), string(interval)) {
				return interval, nil
			}
		}
	}
	return "", fmt.Errorf("%w: nvidia-smi lists no time-slice interval: %s", gpu.ErrImpossible, output)
}

// SetTimeSlice sets the interval for every process on the GPU.
func (h *Handle) SetTimeSlice(interval gpu.TimeSlice) error {
	_, err := h.computePolicy("--set-timeslice", strconv.Itoa(slices.Index(timeSlices, interval)))
	return err
}

// canSetTimeSlice asks the GPU, unless it has MIG: all of those can, and their
// answer would depend on the mode that they happen to be in.
func (h *Handle) canSetTimeSlice() bool {
	if h.GPU.MIG != gpu.MIGNone {
		_, err := h.driver.root.Binary("nvidia-smi")
		return err == nil
	}
	_, err := h.TimeSlice()
	// A "no" lasts until the next restart, so a passing error must not be one.
	exit, ran := errors.AsType[*exec.ExitError](err)
	return err == nil || ran && slices.Contains(passingErrors, exit.ExitCode())
}

// passingErrors are the exit codes of an nvidia-smi that timed out, lost the
// GPU, or met an error for which it has no code.
var passingErrors = []int{-1, 15, 255}

func (h *Handle) computePolicy(args ...string) ([]byte, error) {
	smi, err := h.driver.root.Binary("nvidia-smi")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", gpu.ErrImpossible, err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, smi, append([]string{"compute-policy", "-i", h.GPU.UUID}, args...)...)
	// A library path would bring in the node's libc as well.
	command.Env = []string{"LD_PRELOAD=" + h.driver.root.Library}
	output, err := command.CombinedOutput()
	output = bytes.TrimSpace(output)
	if err != nil {
		return nil, fmt.Errorf("nvidia-smi compute-policy: %w: %s", err, output)
	}
	return output, nil
}
