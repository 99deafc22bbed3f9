package sizing

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var cluster = Cluster{
	Options: Options{HAMi: true, KAI: true, ReplacedSchedulers: []string{"gone"}}, Driver: gpu.DefaultDriver, TimeSlicing: true, MPS: true,
	Models: map[string]int64{"H100": 80000 * gpu.MiB, "L4": 23000 * gpu.MiB},
}

func podOf(t *testing.T, annotations, spec string) *corev1.Pod {
	t.Helper()
	var pod corev1.Pod
	testcheck.Must(t, yaml.UnmarshalStrict(fmt.Appendf(nil, `{metadata: {annotations: {%s}}, spec: {%s}}`, annotations, spec), &pod))
	return &pod
}

func limited(limits string) string {
	return `containers: [{name: main, resources: {limits: {` + limits + `}}}, {name: other}]`
}

// summary has each alternative's count, class, amounts and selectors.
func summary(t *testing.T, template *resourceapi.ResourceClaimTemplate) string {
	if template == nil {
		return ""
	}
	claim := template.Spec.Spec.Devices
	testcheck.Must(t, rules.CheckClaim(cluster.Driver, rules.LookupIn(cluster.Driver, fleet.ChartClasses(cluster.Driver)), claim, nil))
	shorten := strings.NewReplacer(`device.attributes["gpu.nvidia.com"].`, "", `device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("`, "", `")) >= 0`, "+", ".gpu.nvidia.com", "")
	var parts []string
	for _, request := range claim.Requests {
		for _, a := range fleet.AlternativesOf(request) {
			part := fmt.Sprintf("%s: %d %s", request.Name, a.Count, a.DeviceClassName)
			if a.Capacity != nil {
				memory, compute := a.Capacity.Requests[gpu.MemoryCapacity], a.Capacity.Requests[gpu.ComputeCapacity]
				part += fmt.Sprintf(" %s/%s", memory.String(), compute.String())
			}
			for _, selector := range a.Selectors {
				program := cel.GetCompiler(cel.Features{EnableConsumableCapacity: true}).CompileCELExpression(selector.CEL.Expression, cel.Options{})
				if program.Error != nil || program.MaxCost > resourceapi.CELSelectorExpressionMaxCost {
					t.Errorf("%s costs %d: %v", selector.CEL.Expression, program.MaxCost, program.Error)
				}
				part += " (" + selector.CEL.Expression + ")"
			}
			parts = append(parts, shorten.Replace(part))
		}
	}
	return strings.Join(parts, "; ")
}

func TestWhatASizeBecomes(t *testing.T) {
	const halves = `(productName in ["L4"] && 11500Mi+ || productName in ["H100"] && 40000Mi+)`
	for name, c := range map[string]struct{ annotations, spec, want string }{
		"memory":           {"", limited(`kerf.dev/gpu-memory: 12Gi`), "main: 1 shared 12Gi/0; main: 1 isolated (12Gi+)"},
		"decimal, rounded": {"", limited(`kerf.dev/gpu-memory: 12G, nvidia.com/gpu: 2`), "main: 2 shared 11445Mi/0; main: 2 isolated (11445Mi+)"},
		"compute": {
			"", limited(`kerf.dev/gpu-memory: 4Gi, kerf.dev/gpu-compute: 30`),
			`main: 1 mps 4Gi/300; main: 1 isolated (4Gi+) (type == "gpu" || ?computeSlices.orValue(0) >= 3)`,
		},
		"isolation":         {`kerf.dev/isolation: Required`, limited(`kerf.dev/gpu-memory: 12Gi`), "main: 1 isolated (12Gi+)"},
		"no size":           {"", limited(`kerf.dev/gpu-memory: 0, nvidia.com/gpu: 1`), ""},
		"HAMi's memory":     {"", limited(`nvidia.com/gpu: 1, nvidia.com/gpumem: 3k, nvidia.com/gpumem-percentage: 90`), "main: 1 shared 3000Mi/0; main: 1 isolated (3000Mi+)"},
		"HAMi's cores only": {"", limited(`nvidia.com/gpu: 2, nvidia.com/gpucores: 30`), `main: 2 isolated (type == "gpu")`},
		"HAMi's count of 0": {"", limited(`nvidia.com/gpu: 0, nvidia.com/gpumem: 3000`), ""},
		"HAMi's percentage": {
			"", limited(`nvidia.com/gpumem-percentage: 50`),
			`main: 1 shared 11500Mi/0 (productName in ["L4"]); main: 1 shared 40000Mi/0 (productName in ["H100"]); main: 1 isolated ` + halves,
		},
		"HAMi's choice of a whole GPU, as text": {
			`nvidia.com/use-gputype: "a100, kerf.", nvidia.com/nouse-gpuuuid: 'x"] || kerf.y'`, limited(`nvidia.com/gpu: 1`),
			`main: 1 isolated (type == "gpu") (["A100", "KERF."].exists(name, productName.upperAscii().contains(name))) (!(parentUUID in ["x\x22] || kerf.y"]))`,
		},
		"HAMi's MIG mode": {`nvidia.com/vgpu-mode: mig`, limited(`nvidia.com/gpumem: 8000`), `main: 1 isolated (8000Mi+) (type == "mig")`},
		"KAI's fraction": {
			`gpu-fraction: "0.5", gpu-fraction-container-name: other`, limited(""),
			`other: 1 shared 11500Mi/500 (productName in ["L4"]); other: 1 shared 40000Mi/500 (productName in ["H100"]); other: 1 isolated ` + halves,
		},
		"KAI's memory":        {`gpu-memory: "2000", gpu-fraction-num-devices: "2"`, limited(""), "main: 2 shared 2000Mi/0; main: 2 isolated (2000Mi+)"},
		"KAI's per container": {`nvidia.com/container.other.gpu-memory.limit: 1Gi`, limited(""), "other: 1 shared 1Gi/0; other: 1 isolated (1Gi+)"},
		"an init container reuses, and a sidecar does not": {
			`kerf.dev/isolation: required`, limited(`kerf.dev/gpu-memory: 8Gi`) + `, initContainers: [{name: small, resources: {limits: {kerf.dev/gpu-memory: 1Gi}}},
			{name: large, resources: {limits: {kerf.dev/gpu-memory: 9Gi}}}, {name: side, restartPolicy: Always, resources: {limits: {kerf.dev/gpu-memory: 1Gi}}}]`,
			"main: 1 isolated (8Gi+); large: 1 isolated (9Gi+); side: 1 isolated (1Gi+)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			manifest := podOf(t, c.annotations, c.spec)
			pod := manifest.DeepCopy()
			first, err := Translate(pod, cluster)
			testcheck.Must(t, err)
			if got := summary(t, first.Template); got != c.want {
				t.Fatalf("got  %s\nwant %s", got, c.want)
			}
			for container := range containersOf(pod) {
				for name, amount := range container.Resources.Limits {
					if !amount.IsZero() && (statesSize(name) || len(container.Resources.Claims) > 0) {
						t.Errorf("%s keeps %s", container.Name, name)
					}
				}
			}
			// Admission may run twice, and a manifest may be applied again.
			again := pod.DeepCopy()
			_, err = Translate(again, cluster)
			testcheck.Must(t, err)
			if diff := cmp.Diff(pod, again); diff != "" {
				t.Errorf("a second translation differs:\n%s", diff)
			}
			testcheck.Must(t, Reapply(manifest, pod, cluster.Options))
			if diff := cmp.Diff(pod, manifest); diff != "" && c.want != "" {
				t.Errorf("the manifest, applied again, differs:\n%s", diff)
			}
		})
	}
}

func TestWhatIsRefused(t *testing.T) {
	for _, c := range []struct{ annotations, spec, want string }{
		{"", limited(`kerf.dev/gpu-memory: 12`), "as in 12Gi"},
		{"", limited(`kerf.dev/gpu-memory: 12000`), "as in 12000Mi"},
		{"", limited(`kerf.dev/gpu-memory: 512m`), "as in 512Mi"},
		{"", limited(`kerf.dev/gpu-memory: 9Ei`), "one GPU or less"},
		{"", limited(`kerf.dev/gpu-mem: 1Gi`), "kerf.dev/gpu-mem is no resource"},
		{"", limited(`kerf.dev/gpu-compute: 50`), "add kerf.dev/gpu-memory"},
		{"", limited(`kerf.dev/gpu-memory: 1Gi, kerf.dev/gpu-compute: 0.5`), "a percentage"},
		{"", limited(`kerf.dev/gpu-memory: 1Gi, kerf.dev/gpu-compute: 250`), "up to 100"},
		{"", limited(`kerf.dev/gpu-memory: 1Gi, nvidia.com/gpu: 0`), "is 0"},
		{"", limited(`kerf.dev/gpu-memory: 1Gi, nvidia.com/gpumem: 1`), "keep one"},
		{"", limited(`kerf.dev/gpu-memory: 1Gi`) + `, nodeName: a`, "nodeSelector"},
		{"", limited(`kerf.dev/gpu-memory: 1Gi`) + `, resourceClaims: [{name: kerf-gpu}]`, "rename"},
		{`kerf.dev/isolation: "yes"`, limited(`kerf.dev/gpu-memory: 1Gi`), `write "required"`},
		{"", limited(`nvidia.com/gpumem: 12Gi`), "write 12288"},
		{"", limited(`nvidia.com/gpumem-percent: 5`), "gpumem-percent is no resource"},
		{"", limited(`nvidia.com/gpu: 1, nvidia.com/priority: 1`), "nvidia.com/priority cannot"},
		{`nvidia.com/vgpu-mode: mps`, limited(`nvidia.com/gpumem: 1`), "vgpu-mode: mps cannot"},
		{`kerf.dev/gpu-memory: 8Gi`, limited(""), "resources.limits"},
		{`kerf.dev/isolaton: required`, limited(`kerf.dev/gpu-memory: 1Gi`), "write kerf.dev/isolation"},
		{"", limited(`nvidia.com/gpucore: 30`), "nvidia.com/gpucores"},
		{`gpu-fraction: "NaN"`, limited(""), "a part of one GPU"},
		{`gpu-fraction: "50"`, limited(""), "a part of one GPU"},
		{`gpu-memory: 12Gi`, limited(""), "without a unit"},
		{`gpu-fraction: "0.5"`, limited(`nvidia.com/gpu: 1`), "keep one"},
		{`gpu-fraction: "0.5", mps: "true"`, limited(""), "mps cannot"},
		{`gpu-fraction: "0.5", gpu-fraction-container-name: nobody`, limited(""), `"nobody"`},
		{`nvidia.com/container.main.gpu-memory.limit: 2Gi, nvidia.com/container.main.gpu-memory.request: 1Gi`, limited(""), "does not burst"},
	} {
		if _, err := Translate(podOf(t, c.annotations, c.spec), cluster); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("{%s} %s: got %v, want %q", c.annotations, c.spec, err, c.want)
		}
	}
}

func TestSchedulersAndWarnings(t *testing.T) {
	for _, c := range []struct{ spec, scheduler, warning string }{
		{limited(`nvidia.com/gpumem: 8`) + `, schedulerName: hami-scheduler`, corev1.DefaultSchedulerName, "you may mean 8192"},
		{limited(`nvidia.com/gpu: 1`) + `, schedulerName: kai-scheduler`, "kai-scheduler", ""},
		{limited("") + `, schedulerName: gone`, corev1.DefaultSchedulerName, ""},
		{limited(`kerf.dev/gpu-memory: 12G`), "", "you may mean 12Gi"},
		{limited(`kerf.dev/gpu-memory: 80Gi`), "", "The largest is the H100, with 80000Mi"},
	} {
		pod := podOf(t, "", c.spec)
		translation, err := Translate(pod, cluster)
		testcheck.Must(t, err)
		if warnings := strings.Join(translation.Warnings, ""); pod.Spec.SchedulerName != c.scheduler || !strings.Contains(warnings, c.warning) || c.warning == "" && warnings != "" {
			t.Errorf("%s: got %q and %q", c.spec, pod.Spec.SchedulerName, warnings)
		}
	}
}

func TestALimitThatIsThereAgainCountsOnlyInACopy(t *testing.T) {
	for fields, want := range map[string]string{`{}`: "8Gi", `{"f:metadata": {"f:annotations": {"f:kerf.dev/gpu-request": {}}}}`: "2Gi"} {
		pod := podOf(t, `kerf.dev/isolation: required, kerf.dev/gpu-request: '{"main": {"kerf.dev/gpu-memory": "8Gi"}}'`, limited(`kerf.dev/gpu-memory: 2Gi`))
		testcheck.Must(t, yaml.Unmarshal([]byte(`[{fieldsV1: `+fields+`}]`), &pod.ManagedFields))
		translation, err := Translate(pod, cluster)
		testcheck.Must(t, err)
		if got := summary(t, translation.Template); !strings.Contains(got, want) {
			t.Errorf("with the fields %s: got %s, want %s", fields, got, want)
		}
	}
}
