package cli_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// twoHalves is a GPU whose small partition is held, and blocks its large one.
const twoHalves = `
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: counters}
spec:
  {driver: gpu.nvidia.com, nodeName: node-1, pool: {name: node-1, resourceSliceCount: 2},
   sharedCounters: [{name: gpu, counters: {low: {value: "1"}, high: {value: "1"}}}]}
---
apiVersion: resource.k8s.io/v1
kind: ResourceSlice
metadata: {name: devices}
spec:
  driver: gpu.nvidia.com
  nodeName: node-1
  pool: {name: node-1, resourceSliceCount: 2}
  devices:
  - name: low
    attributes: &half {type: {string: mig}, parentUUID: {string: a}, productName: {string: A30}, profile: {string: 2g.12gb}}
    capacity: {memory: {value: 11.75Gi}}
    consumesCounters: [{counterSet: gpu, counters: {low: {value: "1"}}}]
  - {name: high, attributes: *half, capacity: {memory: {value: 11.75Gi}}, consumesCounters: [{counterSet: gpu, counters: {high: {value: "1"}}}]}
  - name: all
    attributes: {type: {string: mig}, parentUUID: {string: a}, productName: {string: A30}, profile: {string: 4g.24gb}}
    capacity: {memory: {value: 23.5Gi}}
    consumesCounters: [{counterSet: gpu, counters: {low: {value: "1"}, high: {value: "1"}}}]
---
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata: {name: chat, namespace: serving}
status:
  allocation: {devices: {results: [{request: gpu, driver: gpu.nvidia.com, pool: node-1, device: low}]}}
  reservedFor: [{resource: pods, name: chat-0, uid: u}]
`

func withSlices(t *testing.T, manifests string, args ...string) (output string, code int) {
	t.Helper()
	for flag, text := range map[string]string{"--slices": twoHalves, "-f": manifests} {
		if text != "" {
			path := filepath.Join(t.TempDir(), "file.yaml")
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			args = append(args, flag, path)
		}
	}
	stdout, stderr, code := run(t, append([]string{"kerf"}, args...)...)
	return stdout + stderr, code
}

func replicasOf(replicas int, profile string) string {
	return fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: part}, spec: {spec: {devices: {requests: [
  {name: gpu, exactly: {deviceClassName: mig.nvidia.com, selectors: [{cel: {expression: 'device.attributes["gpu.nvidia.com"].profile == "%s"'}}]}}]}}}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: %d, template: {spec: {
  resourceClaims: [{name: gpu, resourceClaimTemplateName: part}], containers: [{name: main, resources: {claims: [{name: gpu}]}}]}}}}`, profile, replicas)
}

func TestExplainAndDevicesAsText(t *testing.T) {
	for _, c := range []struct {
		manifests, args, want string
		code                  int
	}{
		{replicasOf(1, "4G.24GB"), "explain -n team", `Deployment team/web does not fit: no device matches its selector.

  part, request gpu, wants 1:
    3  devices on 1 node
    3  of class mig.nvidia.com
    0  device.attributes["gpu.nvidia.com"].profile == "4G.24GB"

  No device has the profile "4G.24GB": it is spelt "4g.24gb".

  Any one of these would make it fit:
  - Correct the request, and ask for the profile 2g.12gb (on node-1)
      selectors[0].cel.expression: device.attributes["gpu.nvidia.com"].profile == "2g.12gb"
  - Correct the request, and move or end the claim in the way (on node-1)
      selectors[0].cel.expression: device.attributes["gpu.nvidia.com"].profile == "4g.24gb"
      claim serving/chat  pod chat-0  low

  Not checked:
  - admission and the cluster's quotas, as there is no cluster to ask
`, 3},
		{replicasOf(3, "2g.12gb"), "explain -n team", `Each alone, as one pod or claim:

Deployment team/web fits, on node-1.

  Not checked:
  - admission and the cluster's quotas, as there is no cluster to ask

Together, placed in the order given: 1 of 3 fit.
  Deployment team/web, 2 of 3 left out: needs 2g.12gb; 1 GPU offers that, and is in use.
`, 3},
		{"", "explain resourceclaim/chat -n serving", "ResourceClaim serving/chat has its devices on node-1.\n\n  It holds:\n    claim serving/chat  pod chat-0  low\n", 0},
		{"", "explain resourceclaim chat -n team", "Error: there is no ResourceClaim chat in the namespace team; there is one in serving\n", 1},
		{"", "explain Deployments.v1.apps web", "Error: with --slices there is no cluster to find a deployment in; give its manifest with -f (see kerf explain --help)\n", 2},
		{"", "explain cj/web", "Error: with --slices there is no cluster to find a cronjob in; give its manifest with -f (see kerf explain --help)\n", 2},
		{"", "explain job.batch.volcano.sh/web", "Error: job.batch.volcano.sh is none of pod, resourceclaim, deployment, statefulset, replicaset, daemonset, job, cronjob; " +
			"name one of its pods, or pipe kubectl get -o yaml into -f - (see kerf explain --help)\n", 2},
		{"", "explain", "Error: give either a pod's name or -f FILE (see kerf explain --help)\n", 2},
		{"", "devices", `NODE    DEVICE  PRODUCT  FORM     MEMORY   STATE
node-1  low     A30      2g.12gb  11.75Gi  held by serving/chat (pod chat-0)
node-1  high    A30      2g.12gb  11.75Gi  free
node-1  all     A30      4g.24gb  23.5Gi   blocked by serving/chat (pod chat-0)

Matching: 3. Free: 1.
`, 0},
		{"", `devices --selector device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("24Gi"))>=0`, `No device matches.

    3  devices on 1 node
    0  device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("24Gi")) >= 0

The 4g.24gb of an A30 has 23.5Gi of memory, so 24Gi excludes it.

This matches 1:
  --selector 'device.capacity["gpu.nvidia.com"].memory.compareTo(quantity("23.5Gi")) >= 0'
`, 3},
	} {
		got, code := withSlices(t, c.manifests, strings.Fields(c.args)...)
		if diff := cmp.Diff(c.want, got); diff != "" || code != c.code {
			t.Errorf("kerf %s: exit code %d, want %d\n%s", c.args, code, c.code, diff)
		}
	}
}

func TestExplainAndDevicesAsJSON(t *testing.T) {
	const (
		holder = `{"namespace": "serving", "claim": "chat", "pods": ["chat-0"], "pool": "node-1", "device": "low"}`
		steps  = `{"kind": "all", "text": "devices on 1 node", "left": 3}, {"kind": "class", "text": "of class mig.nvidia.com", "left": 3},
			{"kind": "clause", "text": "device.attributes[\"gpu.nvidia.com\"].profile == \"%s\"", "left": %d}, {"kind": "free", "text": "free", "left": %d}`
		subject = `{"kind": "Deployment", "namespace": "team", "name": "web", "problems": [], "nodes": [], "slips": [], "holds": [], "notes": [],
			"unchecked": ["admission and the cluster's quotas, as there is no cluster to ask"],
			"requests": [{"claim": "part", "name": "gpu", "count": 1, "steps": [` + steps + `]}], `
		model = `"product": "A30", "type": "mig", "profile": "4g.24gb", "memoryBytes": 25232932864`
	)
	for _, c := range []struct{ manifests, args, want string }{
		{replicasOf(1, "4g.24gb"), "explain -n team", `{"verdict": "doesNotFit", "subjects": [` + fmt.Sprintf(subject, "4g.24gb", 1, 0) +
			`"verdict": "doesNotFit", "reason": "needs 4g.24gb; 1 GPU offers that, and is in use", "fixes": [
			{"summary": "Ask for the profile 2g.12gb", "node": "node-1", "move": [], "changes": [
				{"claim": "part", "request": "gpu", "field": "selectors[0].cel.expression", "value": "device.attributes[\"gpu.nvidia.com\"].profile == \"2g.12gb\""}]},
			{"summary": "Move or end the claim in the way", "node": "node-1", "changes": [], "move": [` + holder + `]}]}]}`},
		{replicasOf(2, "2g.12gb"), "explain -n team", `{"verdict": "doesNotFit", "subjects": [` + fmt.Sprintf(subject, "2g.12gb", 2, 1) +
			`"verdict": "fits", "node": "node-1", "fixes": []}], "together": {"verdict": "doesNotFit", "wanted": 2, "placed": 1,
			"short": [{"subject": 0, "wanted": 2, "placed": 1, "reason": "needs 2g.12gb; 1 GPU offers that, and is in use"}]}}`},
		{"", `devices --class mig.nvidia.com --selector device.attributes["gpu.nvidia.com"].profile=="4g.24gb"`,
			`{"matching": 1, "free": 0, "slips": [], "steps": [` + fmt.Sprintf(steps, "4g.24gb", 1, 0) + `],
			"groups": [{` + model + `, "free": 0, "held": 0, "blocked": 1, "tainted": 0}],
			"devices": [{"node": "node-1", "name": "all", ` + model + `, "state": "blocked", "taints": [], "holders": [` + holder + `]}]}`},
	} {
		output, _ := withSlices(t, c.manifests, append(strings.Fields(c.args), "-o", "json")...)
		var got, want any
		if err := errors.Join(json.Unmarshal([]byte(output), &got), json.Unmarshal([]byte(c.want), &want)); err != nil {
			t.Fatalf("%v:\n%s", err, output)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("kerf %s:\n%s", c.args, diff)
		}
	}
}

func TestExplainAGangAsText(t *testing.T) {
	gangOf := func(replicas int) string {
		marker := fmt.Sprintf("template: {metadata: {annotations: {kueue.x-k8s.io/pod-group-name: g, kueue.x-k8s.io/pod-group-total-count: '%d'}}, ", replicas)
		return strings.Replace(replicasOf(replicas, "2g.12gb"), "template: {", marker, 1)
	}
	for replicas, want := range map[int]string{
		1: "The gang of Deployment default/web fits, on node-1.\n",
		2: `The gang of Deployment default/web does not fit: the cluster has room for 1 of 2 members like web, each with 2g.12gb, and lacks room for 1.

  Gang g has 0 members placed and 2 waiting, and needs 2 to start.
  Nodes that lack room in the cluster:
    node-1  room for 1  its devices are in use by pod serving/chat-0
  If other pods ended, it would fit on node-1.
`,
	} {
		if got, _ := withSlices(t, gangOf(replicas), "explain", "-n", "default"); !strings.HasPrefix(got, want) {
			t.Errorf("got:\n%s\nwant first:\n%s", got, want)
		}
	}
}
