package nvidia

import (
	"fmt"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

var computeModes = map[gpu.ComputeMode]nvml.ComputeMode{
	gpu.ComputeDefault:          nvml.COMPUTEMODE_DEFAULT,
	gpu.ComputeProhibited:       nvml.COMPUTEMODE_PROHIBITED,
	gpu.ComputeExclusiveProcess: nvml.COMPUTEMODE_EXCLUSIVE_PROCESS,
}

// ComputeMode reads the compute mode of a GPU with MIG off.
func (h *Handle) ComputeMode() (gpu.ComputeMode, error) {
	current, ret := h.device.GetComputeMode()
	if ret != nvml.SUCCESS {
		return "", failed("read the compute mode", ret)
	}
	for mode, number := range computeModes {
		if number == current {
			return mode, nil
		}
	}
	return "", fmt.Errorf("%w: Kerf could not restore compute mode %d; set another with nvidia-smi -c", gpu.ErrImpossible, current)
}

// SetComputeMode sets the compute mode of a GPU with MIG off.
func (h *Handle) SetComputeMode(mode gpu.ComputeMode) error {
	number, ok := computeModes[mode]
	if !ok {
		return fmt.Errorf("%w: unknown compute mode %q", gpu.ErrImpossible, mode)
	}
	return failed("set the compute mode to "+string(mode), h.device.SetComputeMode(number))
}
