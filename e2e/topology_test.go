package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
)

// The network driver is only a ResourceSlice, so this test ends at the scheduler.
func TestTopologyExamplesOnBoardsLinkedInPairs(t *testing.T) {
	e := own(t, cluster.Config{})
	root := filepath.Join(t.TempDir(), "driver")
	harness.Run(e.t, "bin/kerf-sim", "init", "--root", root, "--gpus", "H100-80GB:8+pairs")
	classes, err := e.Helm(t.Context(), "template", "helm/kerf", "--show-only=templates/deviceclasses.yaml")
	e.must(err)
	e.apply(classes, harness.Run(e.t, "bin/kerf-plugin", "discover", "--driver-root", root, "--node-name", "paired"),
		`{apiVersion: v1, kind: Node, metadata: {name: paired}, status: {allocatable: {pods: "10"}, capacity: {pods: "10"}}}`)
	rootOf := map[int64]string{}
	for _, device := range e.devices("paired") {
		rootOf[*device.Attributes["index"].IntValue] = *device.Attributes["resource.kubernetes.io/pcieRoot"].StringValue
	}
	e.apply(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: nic.example.com}, spec: {selectors: [{cel: {expression: 'device.driver == "nic.example.com"'}}]}}`,
		fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: nics}, spec: {driver: nic.example.com, nodeName: paired,
  pool: {name: paired, generation: 1, resourceSliceCount: 1}, devices: [{name: nic-0, attributes: {resource.kubernetes.io/pcieRoot: {string: %q}}}]}}`, rootOf[6]))

	expect := func(namespace string, want ...int64) {
		t.Helper()
		e.eventually(func() error {
			pods := e.pods(namespace, "")
			if len(pods) == 0 || pods[0].Spec.NodeName == "" {
				return fmt.Errorf("no pod of %s is bound", namespace)
			}
			var got []int64
			for _, result := range e.allocated(&pods[0], &pods[0].Spec.Containers[0]) {
				got = append(got, *e.device("paired", result.Device).Attributes["index"].IntValue)
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("the GPUs of %s:\n%s", namespace, diff)
			}
			return nil
		})
	}
	// With GPU 0 taken, the first two that are free are not linked.
	e.apply(workload{namespace: e.namespace("first"), name: "first", class: "gpu.nvidia.com"}.manifests()...)
	expect("first", 0)
	e.namespace("kerf-example-nvlink")
	e.kubectl("apply", "--filename=deployments/examples/nvlink-pair.yaml")
	expect("kerf-example-nvlink", 2, 3)

	near := workload{namespace: e.namespace("near"), name: "gpu-and-nic"}
	e.kubectl("apply", "--namespace=near", "--filename=deployments/topology/gpu-and-nic.yaml")
	e.apply(near.manifests()[1])
	expect("near", 6)
}
