package nvidia

import (
	"encoding/binary"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Sensor reads one GPU's health, for one goroutine. It has an event set of
// its own, because a lost GPU fails every wait on a set that includes it.
type Sensor struct {
	driver *Driver
	gpu    *gpu.GPU
	// handle and events are nil after an error, as a reset ends both.
	handle nvml.Device
	events nvml.EventSet
}

// Sensor returns a sensor that can be used beside the Handle.
func (h *Handle) Sensor() *Sensor {
	return &Sensor{driver: h.driver, gpu: h.GPU, handle: h.device}
}

// Wait returns the next XID, or nil if there is none in time. A GPU that
// cannot report XIDs gives gpu.ErrImpossible.
func (s *Sensor) Wait(timeout time.Duration) (*gpu.XID, error) {
	if err := s.listen(); err != nil {
		return nil, err
	}
	event, ret := s.events.Wait(uint32(timeout.Milliseconds()))
	if ret == nvml.ERROR_TIMEOUT {
		return nil, nil
	}
	if ret != nvml.SUCCESS {
		return nil, s.dropAfter(ret)
	}
	if event.EventType != nvml.EventTypeXidCriticalError {
		return nil, nil
	}
	return &gpu.XID{Code: int(event.EventData), Attributed: event.GpuInstanceId != math.MaxUint32, InstanceID: int(event.GpuInstanceId)}, nil
}

func (s *Sensor) listen() error {
	if s.events != nil {
		return nil
	}
	if !s.driver.has("nvmlDeviceRegisterEvents") {
		return gpu.ErrImpossible
	}
	if err := s.find(); err != nil {
		return err
	}
	events, ret := s.driver.nvml.EventSetCreate()
	if ret != nvml.SUCCESS {
		return check(ret)
	}
	s.events = events
	return s.dropAfter(s.handle.RegisterEvents(nvml.EventTypeXidCriticalError, events))
}

// firstRecoveryBranch is the first driver with recovery actions. No source says
// how an older one answers, and an error would end the listening for XIDs.
const firstRecoveryBranch = 565

func (s *Sensor) reportsRecovery() bool {
	major, _, _ := strings.Cut(s.driver.version, ".")
	branch, _ := strconv.Atoi(major)
	return branch >= firstRecoveryBranch && s.driver.has("nvmlDeviceGetFieldValues")
}

// Recovery asks the driver what the GPU needs.
func (s *Sensor) Recovery() (gpu.Recovery, error) {
	if !s.reportsRecovery() {
		return gpu.RecoveryUnknown, nil
	}
	if err := s.find(); err != nil {
		return gpu.RecoveryUnknown, err
	}
	fields := []nvml.FieldValue{{FieldId: nvml.FI_DEV_GET_GPU_RECOVERY_ACTION}}
	switch ret := s.handle.GetFieldValues(fields); {
	case ret == nvml.ERROR_INVALID_ARGUMENT || ret == nvml.ERROR_GPU_IS_LOST:
		return gpu.RecoveryUnknown, s.dropAfter(ret)
	case ret != nvml.SUCCESS && ret != nvml.ERROR_NOT_SUPPORTED && ret != nvml.ERROR_NO_PERMISSION:
		return gpu.RecoveryUnknown, check(ret)
	case ret != nvml.SUCCESS || nvml.Return(fields[0].NvmlReturn) != nvml.SUCCESS:
		return gpu.RecoveryUnknown, nil
	}
	return recoveries[nvml.DeviceGpuRecoveryAction(binary.NativeEndian.Uint32(fields[0].Value[:]))], nil
}

// recoveries leaves an action that is newer than Kerf unknown: it may concern
// the whole node, and the XIDs still tell of this GPU.
var recoveries = map[nvml.DeviceGpuRecoveryAction]gpu.Recovery{
	nvml.GPU_RECOVERY_ACTION_NONE:            gpu.RecoveryNone,
	nvml.GPU_RECOVERY_ACTION_GPU_RESET:       gpu.RecoveryReset,
	nvml.GPU_RECOVERY_ACTION_BUS_RESET:       gpu.RecoveryReset,
	nvml.GPU_RECOVERY_ACTION_DRAIN_AND_RESET: gpu.RecoveryDrainAndReset,
	nvml.GPU_RECOVERY_ACTION_DRAIN_P2P:       gpu.RecoveryDrainP2P,
	nvml.GPU_RECOVERY_ACTION_NODE_REBOOT:     gpu.RecoveryReboot,
	nvml.GPU_RECOVERY_ACTION_SYSTEM_REBOOT:   gpu.RecoveryReboot,
	// Every sound GPU of a node says this while memory cannot be shared with
	// other nodes, which no claim of Kerf's does.
	nvml.GPU_RECOVERY_ACTION_RECOVER_IMEX_DOMAIN: gpu.RecoveryNone,
}

// Millijoules returns the energy used since the driver last started the GPU.
func (s *Sensor) Millijoules() (uint64, error) {
	if !s.driver.has("nvmlDeviceGetTotalEnergyConsumption") {
		return 0, gpu.ErrImpossible
	}
	if err := s.find(); err != nil {
		return 0, err
	}
	energy, ret := s.handle.GetTotalEnergyConsumption()
	return energy, check(ret)
}

func (s *Sensor) find() error {
	if s.handle != nil {
		return nil
	}
	handle, ret := s.driver.find(s.gpu)
	if ret == nvml.SUCCESS {
		s.handle = handle
	}
	return check(ret)
}

// dropAfter gives up what a failed call has made useless, and returns its error.
func (s *Sensor) dropAfter(ret nvml.Return) error {
	if ret == nvml.SUCCESS {
		return nil
	}
	s.Close()
	if ret != nvml.ERROR_NOT_SUPPORTED {
		s.handle = nil
	}
	return check(ret)
}

// Close stops listening. The next Wait starts again.
func (s *Sensor) Close() {
	if s.events != nil {
		_ = s.events.Free()
		s.events = nil
	}
}
