package fleet

import (
	"cmp"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/deviceattribute"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	parentUUID  = "parentUUID"
	nvlinkGroup = "nvlinkGroup"
)

// identity are the attributes that differ between GPUs of one board.
var identity = sets.New[resourceapi.QualifiedName](
	"uuid", parentUUID, "index", nvlinkGroup, gpu.TenantAttribute, gpu.IntervalAttribute,
	deviceattribute.StandardDeviceAttributePCIBusID,
	deviceattribute.StandardDeviceAttributePCIeRoot,
	deviceattribute.StandardDeviceAttributeNUMANode,
)

// gpuOf also reads NVIDIA's driver, whose whole GPUs name no parent.
func gpuOf(device *resourceapi.Device) string {
	return cmp.Or(text(device, parentUUID), text(device, "uuid"))
}

func formOf(device *resourceapi.Device) gpu.Form { return gpu.Form(text(device, "type")) }

func text(device *resourceapi.Device, name resourceapi.QualifiedName) string {
	return ptr.Deref(device.Attributes[name].StringValue, "")
}

func number(device *resourceapi.Device, name resourceapi.QualifiedName) int {
	return int(ptr.Deref(device.Attributes[name].IntValue, 0))
}
