package replica

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func deploymentOf(t *testing.T, template string) *appsv1.Deployment {
	t.Helper()
	found, err := ReadDeployments("-", strings.NewReader(`{apiVersion: v1, kind: Service, metadata: {name: web}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, uid: "1", resourceVersion: "2", annotations: {deployment.kubernetes.io/revision: "3", owner: search}}
spec: {selector: {matchLabels: {app: web}}, template: {`+template+`}}`))
	testcheck.Must(t, err)
	return found[0]
}

func TestEveryRequestBecomesOneClaim(t *testing.T) {
	const claimed = `spec: {containers: [{name: proxy}, {name: server, resources: {claims: [{name: gpu}]}}], resourceClaims: [{name: gpu, resourceClaimTemplateName: NEW}]}`
	server := func(resources string) string {
		return `spec: {containers: [{name: proxy}, {name: server, resources: {` + resources + `}}]}`
	}
	for name, test := range map[string]struct{ before, after string }{
		"a whole GPU": {server(`limits: {nvidia.com/gpu: 1}, requests: {nvidia.com/gpu: 1}`), claimed},
		"a partition": {server(`limits: {nvidia.com/mig-3g.40gb: 1}`), claimed},
		"a size":      {server(`limits: {kerf.dev/gpu-memory: 12Gi, kerf.dev/gpu-compute: 25}`), claimed},
		"HAMi's":      {strings.Replace(server(`limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 3000}`), "{", "{schedulerName: hami-scheduler, ", 1), claimed},
		"KAI's":       {`metadata: {annotations: {gpu-fraction: "0.5", gpu-fraction-container-name: server}}, ` + server(""), claimed},
		"a claim":     {strings.NewReplacer("NEW", "old", "gpu", "card").Replace(claimed), claimed},
		"nothing, in its only container": {
			`spec: {containers: [{name: server, resources: {limits: {cpu: 2}}}]}`,
			`spec: {containers: [{name: server, resources: {limits: {cpu: 2}, claims: [{name: gpu}]}}], resourceClaims: [{name: gpu, resourceClaimTemplateName: NEW}]}`,
		},
		"beside another device's claim": {
			`spec: {containers: [{name: server, resources: {limits: {nvidia.com/gpu: 1}, claims: [{name: gpu}]}}], resourceClaims: [{name: gpu, resourceClaimTemplateName: nic}]}`,
			`spec: {containers: [{name: server, resources: {claims: [{name: gpu}, {name: sized-gpu}]}}], resourceClaims: [{name: gpu, resourceClaimTemplateName: nic}, {name: sized-gpu, resourceClaimTemplateName: NEW}]}`,
		},
		"an init container's too": {
			`spec: {initContainers: [{name: compile, resources: {limits: {nvidia.com/gpu: 1}}}], containers: [{name: server, resources: {limits: {nvidia.com/gpu: 1}}}]}`,
			`spec: {initContainers: [{name: compile, resources: {claims: [{name: gpu}]}}], containers: [{name: server, resources: {claims: [{name: gpu}]}}], resourceClaims: [{name: gpu, resourceClaimTemplateName: NEW}]}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			original := deploymentOf(t, test.before)
			untouched := original.DeepCopy()
			resized, template, err := Resize(original, "web-small", Shape{Size: "1g.10gb"})
			testcheck.Must(t, err)
			var want corev1.PodTemplateSpec
			testcheck.Must(t, yaml.UnmarshalStrict([]byte("{"+strings.ReplaceAll(test.after, "NEW", template.Name)+"}"), &want))
			want.Spec.Tolerations = []corev1.Toleration{{Key: "nvidia.com/gpu", Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
			if diff := cmp.Diff(want, resized.Spec.Template, cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
			if diff := cmp.Diff(untouched, original); diff != "" {
				t.Errorf("the original changed:\n%s", diff)
			}
			if got := fmt.Sprint(resized.UID, resized.ResourceVersion, resized.Annotations); got != "map[owner:search]" {
				t.Errorf("the copy has %s of the original", got)
			}
		})
	}
}

func TestWhatHasNoOneSize(t *testing.T) {
	for template, want := range map[string]string{
		`containers: [{name: a, resources: {limits: {nvidia.com/gpu: 2}}}]`:                                                      "asks for 2 GPUs",
		`containers: [{name: a, resources: {limits: {nvidia.com/mig-1g.10gb: 1, nvidia.com/mig-2g.20gb: 1}}}]`:                   "asks for 2 GPUs",
		`containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}, {name: b, resources: {limits: {nvidia.com/gpu: 1}}}]`: "a and b each ask",
		`containers: [{name: a}, {name: b}]`: "none of its containers",
		`containers: [{name: a, resources: {claims: [{name: one}, {name: other}]}}], resourceClaims: [{name: one}, {name: other}]`: "several claims",
	} {
		if _, _, err := Resize(deploymentOf(t, "spec: {"+template+"}"), "web", Shape{Size: measurements.Whole}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", template, err, want)
		}
	}
}

func TestTheShapeReachesTheServer(t *testing.T) {
	original := deploymentOf(t, `spec: {containers: [{name: a, env: [{name: FLAGS, value: "-b $(KERF_BATCH)"}, {name: KERF_BATCH, value: "1"}]}]}`)
	resized, shared, err := Resize(original, "web", Shape{Size: "1g.10gb", Batch: 8, Processes: 2})
	testcheck.Must(t, err)
	want := []corev1.EnvVar{{Name: "KERF_BATCH", Value: "8"}, {Name: "KERF_PROCESSES", Value: "2"}, {Name: "FLAGS", Value: "-b $(KERF_BATCH)"}}
	if diff := cmp.Diff(want, resized.Spec.Template.Spec.Containers[0].Env); diff != "" {
		t.Error(diff)
	}
	const config = `{"kind":"MigDeviceConfig","apiVersion":"resource.nvidia.com/v1beta1","sharing":{"strategy":"MPS"}}`
	if got := string(shared.Spec.Spec.Devices.Config[0].Opaque.Parameters.Raw); got != config {
		t.Errorf("two processes get the config %s", got)
	}
	if _, alone, _ := Resize(original, "web", Shape{Size: "1g.10gb", Batch: 8, Processes: 1}); alone.Name == shared.Name || alone.Spec.Spec.Devices.Config != nil {
		t.Errorf("one process gets the template %+v", alone)
	}
}

func TestTheShapeReachesEachContainerThatNamesIt(t *testing.T) {
	original := deploymentOf(t, `spec: {containers: [{name: server, resources: {limits: {nvidia.com/gpu: 1}}}, {name: router, args: ["$(KERF_BATCH)"]}, {name: logs}]}`)
	resized, _, err := Resize(original, "web", Shape{Size: "1g.10gb", Batch: 8})
	testcheck.Must(t, err)
	batch := []corev1.EnvVar{{Name: "KERF_BATCH", Value: "8"}}
	for i, want := range [][]corev1.EnvVar{batch, batch, nil} {
		if c := resized.Spec.Template.Spec.Containers[i]; !cmp.Equal(want, c.Env) {
			t.Errorf("%s has %v, want %v", c.Name, c.Env, want)
		}
	}
}

func TestContainersThatDisagreeHaveNoOwnValue(t *testing.T) {
	d := deploymentOf(t, `spec: {containers: [{name: a, env: [{name: KERF_BATCH, value: "4"}]}, {name: b, env: [{name: KERF_BATCH, value: "8"}]}]}`)
	if own := OwnValue(&d.Spec.Template.Spec, BatchVariable); own != 0 {
		t.Errorf("the value is %d", own)
	}
}

func TestABoardsSelectorsMatchNoOtherBoard(t *testing.T) {
	compiler := cel.GetCompiler(cel.Features{})
	matches := func(name, product string) bool {
		device := cel.Device{Driver: gpu.DefaultDriver, Attributes: map[resourceapi.QualifiedName]resourceapi.DeviceAttribute{"productName": {StringValue: &product}}}
		for _, selector := range BoardSelectors(gpu.DefaultDriver, name) {
			program := compiler.CompileCELExpression(selector.CEL.Expression, cel.Options{})
			if program.Error != nil {
				t.Fatal(program.Error)
			}
			matched, _, err := program.DeviceMatches(t.Context(), device)
			if testcheck.Must(t, err); !matched {
				return false
			}
		}
		return true
	}
	for _, wanted := range gpu.Models() {
		for _, other := range gpu.Models() {
			if got := matches(wanted.Name, other.GPU().ProductName); got != (wanted.Name == other.Name) {
				t.Errorf("%s on a %s: %t", wanted.Name, other.Name, got)
			}
		}
	}
	if !matches("A100-80GB", "NVIDIA A100 80GB PCIe") {
		t.Error("the PCIe card is left out")
	}
}
