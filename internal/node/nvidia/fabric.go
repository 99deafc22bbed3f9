package nvidia

import (
	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Fabric reads the GPU's registration with the NVSwitch fabric, and changes
// nothing. The driver suspends a waiting one for as long as there are partitions.
func (h *Handle) Fabric() (gpu.Fabric, error) {
	fabric, _, err := h.driver.fabric(h.device)
	return fabric, err
}

// fabric gives a clique only for a GPU that has registered.
func (d *Driver) fabric(handle nvml.Device) (gpu.Fabric, gpu.Clique, error) {
	var state uint8
	var status uint32
	var clique gpu.Clique
	ret := nvml.ERROR_FUNCTION_NOT_FOUND
	// Driver 535 has only the first call, which is deprecated since 580.
	switch {
	case d.has("nvmlDeviceGetGpuFabricInfo"):
		var info nvml.GpuFabricInfo
		info, ret = handle.GetGpuFabricInfo()
		state, status, clique = info.State, info.Status, gpu.NewClique(info.ClusterUuid, info.CliqueId)
	case d.has("nvmlDeviceGetGpuFabricInfoV"):
		var info nvml.GpuFabricInfo_v3
		info, ret = handle.GetGpuFabricInfoV().V3()
		state, status, clique = info.State, info.Status, gpu.NewClique(info.ClusterUuid, info.CliqueId)
	}
	switch {
	case absent(ret):
		return gpu.FabricNone, "", nil
	case ret != nvml.SUCCESS || state == nvml.GPU_FABRIC_STATE_NOT_SUPPORTED:
		return gpu.FabricNone, "", failed("read the fabric's state", ret)
	case state != nvml.GPU_FABRIC_STATE_COMPLETED:
		return gpu.FabricWaiting, "", nil
	case nvml.Return(status) != nvml.SUCCESS:
		return gpu.FabricFailed, "", nil
	default:
		return gpu.FabricRegistered, clique, nil
	}
}
