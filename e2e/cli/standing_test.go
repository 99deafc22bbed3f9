package cli

import (
	"context"
	"fmt"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/image"
)

// workload is a pod, and a claim of the same name for one device.
type workload struct {
	namespace, name, class string
	// selector is CEL in which a is the driver's attributes.
	selector string
	// request is YAML to add to the request.
	request string
	// busy is a percentage, and memory in MiB.
	busy, memory int
}

// standing leaves free GPU 3 of node-1, slices 3 to 7 of its GPU 1, and all of
// node-2 but the first slice of the A100, which cannot measure its partitions.
var standing = []workload{
	{"research", "train", "gpu.nvidia.com", h100 + "a.index == 0", "", 90, 40960},
	{"serving", "chat", "mig.nvidia.com", h100 + `a.index == 1 && a.profile == "2g.20gb" && a.placementStart == 0`, "", 50, 8192},
	{"serving", "embed", "mig.nvidia.com", h100 + `a.index == 1 && a.profile == "1g.10gb" && a.placementStart == 2`, "", 0, 1024},
	{"research", "notebook", "shared.gpu.nvidia.com", h100 + "a.index == 2", "capacity: {requests: {compute: 250, memory: 20Gi}}", 10, 2048},
	{"serving", "legacy", "mig.nvidia.com", `a.profile == "1g.5gb" && a.placementStart == 0`, "", 30, 1024},
}

const h100 = `a.architecture == "Hopper" && `

func (w workload) manifests() []string {
	selector := fmt.Sprintf(`cel.bind(a, device.attributes["gpu.nvidia.com"], %s)`, w.selector)
	return []string{
		fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: %s, namespace: %s},
  spec: {devices: {requests: [{name: gpu, exactly: {deviceClassName: %s, selectors: [{cel: {expression: %q}}], %s}}]}}}`,
			w.name, w.namespace, w.class, selector, w.request),
		fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: %s, namespace: %s}, spec: {terminationGracePeriodSeconds: 1,
  resourceClaims: [{name: gpu, resourceClaimName: %[1]s}],
  containers: [{name: main, image: %[3]q, command: [kerf-sim, work, --busy=%d, --memory=%d], resources: {claims: [{name: gpu}]}}]}}`,
			w.name, w.namespace, image.KerfName, w.busy, w.memory),
	}
}

func startStanding(ctx context.Context, c *cluster.Cluster) error {
	var manifests []string
	namespaces := []string{"research", "serving"}
	for _, namespace := range namespaces {
		if err := feed(ctx, c, []string{fmt.Sprintf(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, namespace)}, "apply"); err != nil {
			return err
		}
		if _, err := c.Kubectl(ctx, "wait", "--for=create", "serviceaccount/default", "--timeout=3m", "--namespace", namespace); err != nil {
			return err
		}
	}
	for _, w := range standing {
		manifests = append(manifests, w.manifests()...)
	}
	if err := feed(ctx, c, manifests, "apply"); err != nil {
		return err
	}
	for _, namespace := range namespaces {
		if _, err := c.Kubectl(ctx, "wait", "--for=condition=Ready", "pods", "--all", "--timeout=3m", "--namespace", namespace); err != nil {
			return err
		}
	}
	return nil
}
