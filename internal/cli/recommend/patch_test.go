package recommend_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/fleet/sizing"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func templateOf(t *testing.T, text string) *corev1.PodTemplateSpec {
	t.Helper()
	var template corev1.PodTemplateSpec
	testcheck.Must(t, yaml.UnmarshalStrict([]byte(text), &template))
	return &template
}

func TestPatchLeavesOnlyTheNewRequest(t *testing.T) {
	const size = `kerf.dev/gpu-memory: 3Gi, kerf.dev/gpu-compute: 20`
	const bare = `{spec: {containers: [{name: a, resources: {limits: {` + size + `}}}]}}`
	const warmed = `{spec: {containers: [{name: a, resources: {limits: {` + size + `}}}], initContainers: [{name: b, resources: {limits: {` + size + `}}}]}}`
	for name, c := range map[string]struct{ before, after, refusal string }{
		"a profile": {before: `{spec: {containers: [{name: a, resources: {limits: {nvidia.com/mig-3g.20gb: 1}, requests: {nvidia.com/mig-3g.20gb: 1}}}]}}`, after: bare},
		"HAMi":      {before: `{spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1, nvidia.com/gpumem: 9000, nvidia.com/gpucores: 50}}}]}}`, after: bare},
		"KAI":       {before: `{metadata: {annotations: {gpu-fraction: "0.5"}}, spec: {containers: [{name: a}]}}`, after: bare},
		"Kerf":      {before: `{spec: {containers: [{name: a, resources: {limits: {kerf.dev/gpu-memory: 9Gi}, requests: {kerf.dev/gpu-memory: 9Gi}}}]}}`, after: bare},
		"a claim":   {before: `{spec: {resourceClaims: [{name: g, resourceClaimTemplateName: t}], containers: [{name: a, resources: {claims: [{name: g}]}}]}}`, after: bare},
		"a sidecar with a network card": {
			before: `{spec: {containers: [{name: a}], initContainers: [{name: b, resources: {claims: [{name: nic}], limits: {nvidia.com/gpu: 1, nvidia.com/hostdev: 1}}}]}}`,
			after:  `{spec: {containers: [{name: a}], initContainers: [{name: b, resources: {claims: [{name: nic}], limits: {nvidia.com/hostdev: 1, ` + size + `}}}]}}`,
		},
		"an init container too": {
			before: `{spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}}], initContainers: [{name: b, resources: {limits: {nvidia.com/gpu: 1}}}]}}`,
			after:  warmed,
		},
		"an init container with its claim": {
			before: `{spec: {resourceClaims: [{name: g, resourceClaimTemplateName: t}], containers: [{name: a, resources: {claims: [{name: g}]}}], initContainers: [{name: b, resources: {claims: [{name: g}]}}]}}`,
			after:  warmed,
		},
		"a shared claim": {before: `{spec: {resourceClaims: [{name: g, resourceClaimName: c}], containers: [{name: a, resources: {claims: [{name: g}]}}]}}`, refusal: "share one claim"},
		"two claims":     {before: `{spec: {containers: [{name: a, resources: {claims: [{name: g}, {name: nic}]}}]}}`, refusal: "more than its GPU"},
	} {
		deployment := appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: *templateOf(t, c.before)}}
		patch, _, err := recommend.Patch("Deployment", &deployment.Spec.Template, recommend.Size{MemoryMiB: 3072, ComputePercent: 20})
		if err != nil || c.refusal != "" {
			if err == nil || c.refusal == "" || !strings.Contains(err.Error(), c.refusal) {
				t.Errorf("%s: got %v, want %q", name, err, c.refusal)
			}
			continue
		}
		text, err := json.Marshal(deployment)
		testcheck.Must(t, err)
		text, err = strategicpatch.StrategicMergePatch(text, patch, deployment)
		testcheck.Must(t, err)
		var patched appsv1.Deployment
		testcheck.Must(t, json.Unmarshal(text, &patched))
		got, _ := yaml.Marshal(patched.Spec.Template)
		want, _ := yaml.Marshal(templateOf(t, c.after))
		if diff := cmp.Diff(string(want), string(got)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		pod := &corev1.Pod{ObjectMeta: patched.Spec.Template.ObjectMeta, Spec: patched.Spec.Template.Spec}
		_, err = sizing.Translate(pod, sizing.Cluster{Options: sizing.Options{HAMi: true, KAI: true}, MPS: true})
		if request := recommend.RequestOfPod(pod); err != nil || request != (recommend.Request{MemoryMiB: 3072, ComputePercent: 20}) {
			t.Errorf("%s: the webhook makes %+v of it, %v", name, request, err)
		}
	}
}

func TestFillersAreKnownByImageAndCommand(t *testing.T) {
	for container, want := range map[string]string{
		`image: "vllm/vllm-openai:v0.9"`:                                                      "vLLM",
		`image: app, command: [sh, -c, "python -m sglang.launch_server"]`:                     "SGLang",
		`image: huggingface/text-generation-inference`:                                        "TGI",
		`image: "nvidia/tritonserver:25.01-trtllm-python-py3"`:                                "TensorRT-LLM",
		`image: tensorflow/serving`:                                                           "TensorFlow",
		`image: tensorflow/serving, env: [{name: TF_FORCE_GPU_ALLOW_GROWTH, value: "true"}]`:  "",
		`image: huggingface/text-embeddings-inference, args: ["--upstream=http://vllm:8000"]`: "",
		`image: ajax/app`: "",
	} {
		if got := recommend.RequestOf(templateOf(t, `{spec: {containers: [{name: a, resources: {limits: {nvidia.com/gpu: 1}}, `+container+`}]}}`)).Filler; got != want {
			t.Errorf("%s: got %q, want %q", container, got, want)
		}
	}
}

func TestATemplateTellsOfSeveralGPUsAndOfSlicing(t *testing.T) {
	const one = `resources: {limits: {nvidia.com/gpu: 1}}`
	requiring := func(values string) string {
		return `affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: nvidia.com/gpu.product, operator: In, values: [` + values + `]}]}]}}}`
	}
	for more, want := range map[string]recommend.Request{
		`initContainers: [{name: b, image: vllm, ` + one + `}]`:                        {},
		`initContainers: [{name: b, restartPolicy: Always, ` + one + `}]`:              {Several: true},
		`initContainers: [{name: b, resources: {limits: {nvidia.com/gpu: 2}}}]`:        {Several: true},
		`initContainers: [{name: b, resources: {limits: {nvidia.com/mig-1g.5gb: 1}}}]`: {Several: true},
		`nodeSelector: {cloud.google.com/gke-gpu-sharing-strategy: time-sharing}`:      {Sliced: true},
		`nodeSelector: {nvidia.com/gpu.sharing-strategy: none}`:                        {},
		requiring("Tesla-T4-SHARED"):                                                   {Sliced: true},
		requiring("Tesla-T4-SHARED, Tesla-T4"):                                         {},
	} {
		if got := recommend.RequestOf(templateOf(t, `{spec: {containers: [{name: a, `+one+`}], `+more+`}}`)); got != want {
			t.Errorf("%s: got %+v, want %+v", more, got, want)
		}
	}
}
