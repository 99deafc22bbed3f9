package fleet

import (
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
)

// ChartClasses returns the DeviceClasses that the chart installs by default.
func ChartClasses(driver string) Classes {
	classes := Classes{}
	add := func(name, form, more string, extended *string) {
		class := &resourceapi.DeviceClass{Spec: resourceapi.DeviceClassSpec{ExtendedResourceName: extended}}
		class.Name, class.Spec.Selectors = name, Selectors(fmt.Sprintf(`device.driver == %q && device.attributes[%[1]q].type == %q%s`, driver, form, more))
		classes[name] = class
	}
	add("gpu.nvidia.com", "gpu", "", new("nvidia.com/gpu"))
	add("mig.nvidia.com", "mig", "", nil)
	for _, form := range []string{"shared", "mps", "monitor"} {
		add(form+".gpu.nvidia.com", form, "", nil)
	}
	for _, profile := range []string{"1g.10gb", "1g.10gb+me", "1g.20gb", "2g.20gb", "3g.40gb", "4g.40gb", "7g.80gb"} {
		name := strings.ReplaceAll(profile, "+", ".")
		add(name+".mig.nvidia.com", "mig", fmt.Sprintf(` && device.attributes[%q].profile == %q`, driver, profile), new("nvidia.com/mig-"+name))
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
