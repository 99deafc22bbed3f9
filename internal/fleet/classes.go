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
	// IsolatedClass has both partitions and whole GPUs.
	IsolatedClass = "isolated.gpu.nvidia.com"
)

// chartProfiles is the default of the chart's deviceClasses.migProfiles.
var chartProfiles = []string{
	// A100 with 40 GB
	"1g.5gb", "1g.5gb+me", "2g.10gb", "3g.20gb", "4g.20gb", "7g.40gb",
	// A100 and H100 with 80 GB
	"1g.10gb", "1g.10gb+me", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb",
	// A30
	"1g.6gb", "1g.6gb+me", "2g.12gb", "2g.12gb+me", "4g.24gb",
	// H200
	"1g.18gb", "1g.18gb+me", "1g.35gb", "2g.35gb", "3g.71gb", "4g.71gb", "7g.141gb",
	// B200
	"1g.23gb", "1g.23gb+me", "1g.45gb", "2g.45gb", "3g.90gb", "4g.90gb", "7g.180gb",
	// RTX PRO 6000 Blackwell
	"1g.24gb", "1g.24gb+me", "1g.24gb+gfx", "1g.24gb+me.all", "1g.24gb-me", "2g.48gb", "2g.48gb+gfx", "2g.48gb+me.all", "2g.48gb-me", "4g.96gb", "4g.96gb+gfx",
}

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
	add(SharedClass, gpu.Shared, "", new("nvidia.com/gpu.shared"))
	add(MPSClass, gpu.MPS, "", nil)
	add(MonitorClass, gpu.Monitor, "", nil)
	add(IsolatedClass, "", "", nil)
	classes[IsolatedClass].Spec.Selectors = Selectors(fmt.Sprintf(`device.driver == %q && device.attributes[%[1]q].type in ["mig", "gpu"]`, driver))
	for _, profile := range chartProfiles {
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
