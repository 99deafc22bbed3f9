package manifest

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	resourceapi "k8s.io/api/resource/v1"
)

const (
	claim = "apiVersion: resource.k8s.io/v1\nkind: ResourceClaim\nmetadata:\n  name: c\nspec:\n  devices:\n    requests:\n" +
		"    - name: gpu\n      exactly: {deviceClassName: x, tolerations: [{key: k}]}\n"
	claimBody   = `"metadata": {"name": "c"}, "spec": {"devices": {"requests": [{"name": "gpu", "exactly": {"deviceClassName": "x", "tolerations": [{"key": "k"}]}}]}}`
	claimInJSON = `{"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", ` + claimBody + "}"
	namespace   = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "n"}}`
)

func read(text string) (*Objects, error) {
	o := &Objects{}
	return o, o.Read("file", strings.NewReader(text), Written, "team")
}

func TestEveryFormGivesTheSameClaim(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(claim)
	want := []resourceapi.DeviceRequest{{Name: "gpu", Exactly: &resourceapi.ExactDeviceRequest{
		DeviceClassName: "x", AllocationMode: "ExactCount", Count: 1, Tolerations: []resourceapi.DeviceToleration{{Key: "k", Operator: "Equal"}},
	}}}
	for name, text := range map[string]string{
		"plain":           claim,
		"empty documents": "---\n# nothing\n---\n" + claim + "---\n\n---\n",
		"Windows":         "\ufeff" + strings.ReplaceAll(namespace+"\n---\n"+claim, "\n", "\r\n"),
		"old Mac":         strings.ReplaceAll("---\n"+claim, "\n", "\r"),
		"PowerShell":      utf16,
		"flow style":      strings.ReplaceAll(claimInJSON, `"`, ""),
		"JSON stream":     namespace + "\n" + claimInJSON,
		"JSON array":      "[" + namespace + "," + claimInJSON + "]",
		"List":            `{"apiVersion": "v1", "kind": "List", "items": [` + claimInJSON + "]}",
		"typed list":      `{"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimList", "items": [{` + claimBody + "}]}",
		"v1beta2":         strings.Replace(claim, "/v1", "/v1beta2", 1),
		"v1beta1":         strings.NewReplacer("/v1", "/v1beta1", "exactly: {deviceClassName: x,", "deviceClassName: x\n     ", "]}", "]").Replace(claim),
	} {
		o, err := read(text)
		if err != nil || len(o.Claims) != 1 || o.Claims[0].Namespace != "team" {
			t.Errorf("%s: %v, %v", name, o.Claims, err)
		} else if diff := cmp.Diff(want, o.Claims[0].Spec.Devices.Requests); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		namespace + "\n---\n" + strings.Replace(claim, "tolerations", "toleration", 1): `file, document 2: ResourceClaim c: unknown field "spec.devices.requests[0].exactly.toleration"; did you mean tolerations?`,
		strings.Replace(claim, "- name: gpu", "- deviceClassName: x", 1):               `goes under "exactly"`,
		strings.Replace(claim, "/v1", "/v1alpha3", 1):                                  "write resource.k8s.io/v1",
		strings.Replace(claim, "ResourceClaim", "resourceclaim", 1):                    "did you mean ResourceClaim?",
		"apiVersion: v1\nkind: Pod\nspec: {resourceClaim: []}":                         "did you mean resourceClaims?",
		"apiVersion: v1\nkind: pod\nspec: {containers: []}":                            "did you mean Pod?",
		"{{ .Values.claim }}":                                                      "helm template",
		"kind: Pod\nmetadata: {name: 1}":                                           "metadata.name must be text",
		strings.Replace(claim, "x,", "x, count: two,", 1):                          "spec.devices.requests.exactly.count must be a whole number",
		strings.Replace(claim, "x,", "x, selectors: {cel: {}},", 1):                "selectors must be a list",
		strings.Replace(claim, "x,", "x, capacity: {requests: {memory: 4GB}},", 1): "write it like 4Gi",
		"name,count\na,1\n":                                                        "no Kubernetes object",
		"a: b\n\tc: d":                                                             "not tabs",
		"a:\u00a0b\nc: d":                                                          "no-break spaces",
		"```yaml\n" + claim:                                                        "remove the lines",
		strings.Repeat("#", Written.MaxBytes+1):                                    "larger than 4 MiB",
		"apiVersion: v1\nkind: Pod\nspec: {containers: [{resources: {limits: {cpu: '1e-999999999'}}}]}": "exponent",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyAWrittenPodKeepsItsNode(t *testing.T) {
	for status, want := range map[string]string{"{}": "n1", "{phase: Running}": ""} {
		o, err := read("apiVersion: v1\nkind: Pod\nspec: {nodeName: n1, containers: [{name: main}]}\nstatus: " + status)
		if err != nil || o.Workloads[0].Spec.NodeName != want {
			t.Errorf("status %s: got %v (%v), want the node %q", status, o.Workloads, err, want)
		}
	}
}

func TestWorkloadsAndTheirReplicas(t *testing.T) {
	const template = "template: {spec: {containers: [{name: main, resources: {limits: {nvidia.com/gpu: 2}}}]}}"
	for head, want := range map[string]string{
		"apps/v1\nkind: Deployment\nspec: {%s}":                                             "w 1 2;",
		"apps/v1\nkind: StatefulSet\nspec: {replicas: 3, %s}":                               "w 3 2;",
		"batch/v1\nkind: Job\nspec: {parallelism: 5, completions: 4, %s}":                   "w 4 2;",
		"batch/v1\nkind: CronJob\nspec: {jobTemplate: {spec: {parallelism: 2, %s}}}":        "w 2 2;",
		"example.com/v1\nkind: Set\nspec: {head: {%[1]s}, workers: [{replicas: 6, %[1]s}]}": "w (template 1) 1 2;w (template 2) 6 2;",
	} {
		o, err := read("metadata: {name: w}\napiVersion: " + fmt.Sprintf(head, template))
		got := ""
		for _, w := range o.Workloads {
			got += fmt.Sprintf("%s %d %s;", w.Name, w.Replicas, w.Spec.Containers[0].Resources.Requests.Name("nvidia.com/gpu", ""))
		}
		if got != want {
			t.Errorf("%s: got %q (%v), want %q", head, got, err, want)
		}
	}
}

func TestTheLastValueOfARepeatedKeyCounts(t *testing.T) {
	for name, c := range map[string]struct{ text, warning string }{
		"YAML":        {strings.Replace(claim, "spec:", "metadata: {name: last}\nspec:", 1), "the key metadata of line 3 is repeated in line 5"},
		"JSON":        {strings.Replace(claimInJSON, `{"name": "c"}`, `{"name": "c", "namespace": "lost"}, "metadata": {"name": "last"}`, 1), "the key metadata is repeated"},
		"two objects": {claim + strings.Replace(claim, "name: c", "name: last", 1), "put a line of --- between them"},
		"a merge":     {strings.Replace(claim, "  name: c", "  <<: {name: c}\n  name: last", 1), ""},
	} {
		o, err := read(c.text)
		if err != nil || len(o.Claims) != 1 || o.Claims[0].Name != "last" || o.Claims[0].Namespace != "team" {
			t.Errorf("%s: %v, %v", name, o.Claims, err)
		}
		if got := strings.Join(o.Warnings, "\n"); !strings.Contains(got, c.warning) || c.warning == "" && got != "" {
			t.Errorf("%s: got the warnings %q, want %q", name, got, c.warning)
		}
	}
	if err := new(Objects).Read("dump", strings.NewReader(claim+claim), Printed, ""); err == nil {
		t.Error("a dump lost its first half without a word")
	}
}
