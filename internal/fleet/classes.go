package fleet

import (
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// The chart's classes for each form of GPU. Their names do not follow the driver's.
const (
	WholeClass   = "gpu.nvidia.com"
	MIGClass     = "mig.nvidia.com"
	SharedClass  = "shared.gpu.nvidia.com"
	MPSClass     = "mps.gpu.nvidia.com"
	MonitorClass = "monitor.gpu.nvidia.com"
)

// ChartClasses returns the DeviceClasses that the chart installs by default.
func ChartClasses(driver string) Classes {
	classes := Classes{}
	add := func(name string, form gpu.Form, more string, extended *string) {
		class := &resourceapi.DeviceClass{Spec: resourceapi.DeviceClassSpec{ExtendedResourceName: extended}}
		class.Name, class.Spec.Selectors = name, Selectors(fmt.Sprintf(`device.driver == %q && device.attributes[%[1]q].type == %q%s`, driver, form, more))
		classes[name] = class
	}
	add(WholeClass, gpu.Whole, "", new("nvidia.com/gpu"))
	add(MIGClass, gpu.MIG, "", nil)
	add(SharedClass, gpu.Shared, "", nil)
	add(MPSClass, gpu.MPS, "", nil)
	add(MonitorClass, gpu.Monitor, "", nil)
	for _, profile := range []string{"1g.10gb", "1g.10gb+me", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"} {
		name := strings.ReplaceAll(profile, "+", ".")
		add(name+"."+MIGClass, gpu.MIG, fmt.Sprintf(` && device.attributes[%q].profile == %q`, driver, profile), new("nvidia.com/mig-"+name))
	}
	return classes
}

// Selectors makes a selector of each expression.
func Selectors(expressions ...string) (selectors []resourceapi.DeviceSelector) {
	for _, expression := range expressions {
		selectors = append(selectors, resourceapi.DeviceSelector{CEL: &resourceapi.CELDeviceSelector{Expression: expression}})
	}
	return selectors
}
