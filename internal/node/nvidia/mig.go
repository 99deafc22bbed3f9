package nvidia

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// SetMIG switches MIG mode and checks that the switch took effect.
func (h *Handle) SetMIG(enabled bool) error {
	mode := nvml.DEVICE_MIG_DISABLE
	if enabled {
		mode = nvml.DEVICE_MIG_ENABLE
	}
	activation, ret := h.device.SetMigMode(mode)
	if ret = cmp.Or(ret, activation); ret != nvml.SUCCESS {
		return explainBusy(ret)
	}
	if err := h.renewHandle(); err != nil {
		return err
	}
	current, _, err := h.migMode()
	if err == nil && current != enabled {
		return errors.New("the driver accepted the mode but left it pending; reset the GPU")
	}
	return err
}

// CreateInstance creates a GPU instance at exactly the partition's placement.
func (h *Handle) CreateInstance(p gpu.Partition) error {
	profile, ok := h.GPU.Profile(p.ProfileID)
	if !ok {
		return fmt.Errorf("%w: the GPU has no profile %d", gpu.ErrImpossible, p.ProfileID)
	}
	_, ret := h.device.CreateGpuInstanceWithPlacement(profileInfo(profile), &nvml.GpuInstancePlacement{Start: uint32(p.Start), Size: uint32(p.Size)})
	return check(ret)
}

// CreateCompute gives a partition the compute instance that spans all of it.
func (h *Handle) CreateCompute(p gpu.Partition) error {
	instance, err := h.instanceAt(p)
	if err != nil {
		return err
	}
	profiles, err := h.computeProfilesOf(instance, p.ProfileID)
	if err != nil {
		return err
	}
	if len(profiles) == 0 {
		return fmt.Errorf("%w: the instance supports no compute profile", gpu.ErrImpossible)
	}
	largest := slices.MaxFunc(profiles, func(a, b nvml.ComputeInstanceProfileInfo) int {
		return cmp.Compare(a.MultiprocessorCount, b.MultiprocessorCount)
	})
	h.uuids.expect(p)
	_, ret := instance.CreateComputeInstance(&largest)
	return failed("create its compute instance", ret)
}

// Destroy removes a partition. One that is already gone is no error. The
// driver refuses while a process uses it, and nothing here forces that.
func (h *Handle) Destroy(p gpu.Partition) error {
	instance, err := h.instanceAt(p)
	if errors.Is(err, errNoInstance) {
		return nil
	}
	if err != nil {
		return err
	}
	err = h.eachCompute(instance, p.ProfileID, func(compute nvml.ComputeInstance, _ nvml.ComputeInstanceProfileInfo) error {
		return explainBusy(compute.Destroy())
	})
	if err != nil {
		return err
	}
	return explainBusy(instance.Destroy())
}

var errNoInstance = errors.New("the instance has vanished")

// instanceAt goes by profile and placement, because instance IDs are reused.
func (h *Handle) instanceAt(p gpu.Partition) (nvml.GpuInstance, error) {
	profile, _ := h.GPU.Profile(p.ProfileID)
	instances, ret := h.device.GetGpuInstances(profileInfo(profile))
	if ret != nvml.SUCCESS {
		return nil, failed("list instances", ret)
	}
	for _, instance := range instances {
		info, ret := instance.GetInfo()
		if ret != nvml.SUCCESS {
			return nil, failed("read an instance", ret)
		}
		if int(info.Placement.Start) == p.Start {
			return instance, nil
		}
	}
	return nil, errNoInstance
}

func explainBusy(ret nvml.Return) error {
	if ret == nvml.ERROR_IN_USE {
		return fmt.Errorf("%w; stop the process that has it open, often a monitoring agent", check(ret))
	}
	return check(ret)
}
