package admission

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
)

const driver = "gpu.example.com"

func read[T any](t *testing.T, fields string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+fields+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestWhichPodsMayNameTheirNode(t *testing.T) {
	const ours = `devices: {requests: [{name: r, exactly: {deviceClassName: ours}}]}`
	allocated := read[resourceapi.ResourceClaim](t, `metadata: {name: allocated}, spec: {`+ours+`}, status: {allocation: {devices: {results: [{driver: `+driver+`, pool: one}]}}}`)
	api := fake.NewClientBuilder().WithObjects(allocated,
		read[resourceapi.DeviceClass](t, `metadata: {name: ours}, spec: {extendedResourceName: example.com/gpu, selectors: [{cel: {expression: 'device.driver == "`+driver+`"'}}]}`),
		read[resourceapi.DeviceClass](t, `metadata: {name: fpga}, spec: {extendedResourceName: example.com/fpga}`),
		read[corev1.Node](t, `metadata: {name: with-plugin}, status: {allocatable: {nvidia.com/gpu: 1}}`),
		read[resourceapi.ResourceClaim](t, `metadata: {name: pending}, spec: {`+ours+`}`),
		read[resourceapi.ResourceClaim](t, `metadata: {name: foreign}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: fpga}}]}}`),
		read[resourceapi.ResourceClaimTemplate](t, `metadata: {name: template}, spec: {spec: {`+ours+`}}`),
	).Build()
	asks := func(node, requests string) string {
		return `spec: {nodeName: "` + node + `", containers: [{resources: {requests: {` + requests + `}}}]}`
	}
	claims := func(node, source string) string {
		return `spec: {nodeName: ` + node + `, resourceClaims: [{` + source + `}]}`
	}
	for name, c := range map[string]struct {
		pod  string
		want error
	}{
		"no node is named":           {pod: asks("", "example.com/gpu: 1")},
		"a mirror pod":               {pod: `metadata: {annotations: {` + corev1.MirrorPodAnnotationKey + `: x}}, ` + asks("one", "example.com/gpu: 1")},
		"none of a resource":         {pod: asks("one", "example.com/gpu: 0")},
		"another driver's resource":  {pod: asks("one", "example.com/fpga: 1")},
		"a device plugin's resource": {pod: asks("with-plugin", "nvidia.com/gpu: 1")},
		"a class's resource":         {asks("one", "example.com/gpu: 1"), rules.Unscheduled("one", "example.com/gpu")},
		"a resource that nothing serves": {asks("one", "nvidia.com/mig-1g.5gb: 1"),
			fmt.Errorf("%w; no DeviceClass serves that resource in this cluster, so also ask with a ResourceClaimTemplate", rules.Unscheduled("one", "nvidia.com/mig-1g.5gb"))},
		"a claim allocated there":     {pod: claims("one", "resourceClaimName: allocated")},
		"a claim allocated elsewhere": {claims("two", "resourceClaimName: allocated"), rules.CheckPinned(driver, "two", allocated)},
		"a pending claim":             {claims("one", "resourceClaimName: pending"), rules.Unscheduled("one", "pending")},
		"another driver's claim":      {pod: claims("one", "resourceClaimName: foreign")},
		"a template":                  {claims("one", "resourceClaimTemplateName: template"), rules.Unscheduled("one", "template")},
		"a template that comes later": {pod: claims("one", "resourceClaimTemplateName: missing")},
		"a template in a PodGroup":    {pod: claims("one, schedulingGroup: {podGroupName: g}", "resourceClaimTemplateName: template")},
	} {
		t.Run(name, func(t *testing.T) {
			err := validator{driver: driver, cached: api, live: api}.checkPod(t.Context(), read[corev1.Pod](t, c.pod))
			if diff := cmp.Diff(fmt.Sprint(c.want), fmt.Sprint(err)); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestTheChartsClassesStandInForUnreadableOnes(t *testing.T) {
	api := fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		List: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) error {
			return errors.New("no cache yet")
		},
	}).Build()
	if diff := cmp.Diff(fleet.ChartClasses(driver), validator{driver: driver, cached: api}.classes(t.Context())); diff != "" {
		t.Error(diff)
	}
}
