package libnvml

/*
#include <stdint.h>

typedef struct { uint8_t cluster[16]; int32_t status; uint32_t clique; uint8_t state; } fabric_v1;
typedef struct { uint32_t version; fabric_v1 v1; uint32_t health; } fabric_v2;
typedef struct { fabric_v2 v2; uint8_t summary; } fabric_v3;
*/
import "C"

import (
	"unsafe"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// The values of nvmlGpuFabricState_t.
const (
	fabricNotSupported = 0
	fabricInProgress   = 2
	fabricCompleted    = 3
)

// firstFabricV3Driver is the branch of the first nvml.h with version 3, CUDA 13.0's.
const firstFabricV3Driver = 580

// fabricOf follows subdeviceCtrlCmdGetGpuFabricProbeInfo in open-gpu-kernel-modules.
func fabricOf(g *hardware.GPU) C.fabric_v1 {
	switch {
	case !g.ReportsFabric():
		return C.fabric_v1{state: fabricNotSupported}
	case g.Registration == hardware.Registering:
		return C.fabric_v1{state: fabricInProgress}
	case g.Registration == hardware.RegistrationFailed:
		return C.fabric_v1{state: fabricCompleted, status: C.int32_t(hardware.ErrNotSupported)}
	}
	info := C.fabric_v1{state: fabricCompleted, clique: C.uint32_t(g.Clique.ID)}
	for i, b := range g.Clique.Cluster {
		info.cluster[i] = C.uint8_t(b)
	}
	return info
}

//export nvmlDeviceGetGpuFabricInfo
func nvmlDeviceGetGpuFabricInfo(h handle, out *C.fabric_v1) status {
	return query("DeviceGetGpuFabricInfo", h, aGPU, func(t target) error { return put(out, fabricOf(t.gpu)) })
}

// nvmlDeviceGetGpuFabricInfoV leaves the health at zero, which is "not supported".
//
//export nvmlDeviceGetGpuFabricInfoV
func nvmlDeviceGetGpuFabricInfoV(h handle, out *C.fabric_v2) status {
	return query("DeviceGetGpuFabricInfoV", h, aGPU, func(t target) error {
		if out == nil {
			return hardware.ErrInvalidArgument
		}
		info := C.fabric_v2{version: out.version, v1: fabricOf(t.gpu)}
		switch {
		case out.version == structVersion[C.fabric_v2](2):
			return put(out, info)
		case out.version == structVersion[C.fabric_v3](3) && t.machine.Branch() >= firstFabricV3Driver:
			return put((*C.fabric_v3)(unsafe.Pointer(out)), C.fabric_v3{v2: info})
		}
		return hardware.ErrArgumentVersion
	})
}
