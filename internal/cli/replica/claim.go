package replica

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	nvidia "github.com/kerf-gpu/kerf/api/nvidia/v1beta1"
	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// claimTemplate names it after its content too, as a template cannot be changed.
func claimTemplate(namespace, name string, shape Shape) *resourceapi.ResourceClaimTemplate {
	request, configKind := &resourceapi.ExactDeviceRequest{DeviceClassName: fleet.WholeClass}, nvidia.GpuConfigKind
	// Boards with a profile of one name differ in speed.
	request.Selectors = BoardSelectors(shape.Driver, shape.Product)
	if shape.Size != measurements.Whole {
		request.DeviceClassName, configKind = fleet.MIGClass, nvidia.MigDeviceConfigKind
		request.Selectors = append(request.Selectors, Selector(shape.Driver, fmt.Sprintf("profile == %q", shape.Size)))
	}
	if shape.InFixedLayout {
		request.Selectors = append(request.Selectors, Selector(shape.Driver, "?"+gpu.FixedLayoutAttribute+".orValue(false)"))
	}
	devices := resourceapi.DeviceClaim{Requests: []resourceapi.DeviceRequest{{Name: "gpu", Exactly: request}}}
	if shape.Processes > 1 {
		config, _ := json.Marshal(nvidia.Config{ // It holds only strings.
			TypeMeta: metav1.TypeMeta{APIVersion: nvidia.APIVersion, Kind: configKind},
			Sharing:  &nvidia.Sharing{Strategy: nvidia.MPS},
		})
		opaque := &resourceapi.OpaqueDeviceConfiguration{Driver: shape.Driver, Parameters: runtime.RawExtension{Raw: config}}
		devices.Config = []resourceapi.DeviceClaimConfiguration{{DeviceConfiguration: resourceapi.DeviceConfiguration{Opaque: opaque}}}
	}
	content, _ := json.Marshal(devices) // As above.
	return &resourceapi.ResourceClaimTemplate{
		TypeMeta:   metav1.TypeMeta{APIVersion: resourceapi.SchemeGroupVersion.String(), Kind: "ResourceClaimTemplate"},
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("%s-%.3x", name, sha256.Sum256(content)), Namespace: namespace},
		Spec:       resourceapi.ResourceClaimTemplateSpec{Spec: resourceapi.ResourceClaimSpec{Devices: devices}},
	}
}

// BoardSelectors match the GPUs whose productName has all the words of a name. They must be whole words, or an A100 would be an A10.
func BoardSelectors(driver, name string) (selectors []resourceapi.DeviceSelector) {
	for _, word := range gpu.ModelWords(name) {
		selectors = append(selectors, Selector(driver, `productName.matches(r"(?i)\b`+strings.ToUpper(word)+`\b")`))
	}
	return selectors
}

// Selector completes a test that begins with an attribute's name.
func Selector(driver, test string) resourceapi.DeviceSelector {
	return resourceapi.DeviceSelector{CEL: &resourceapi.CELDeviceSelector{Expression: fmt.Sprintf("device.attributes[%q].%s", driver, test)}}
}
