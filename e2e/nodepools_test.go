package e2e

import (
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
)

// checkNodePools needs an idle node of three H100s, which joins the pool in place of an autoscaler's.
func (e *env) checkNodePools(namespace string) {
	const (
		controller = "--as=system:serviceaccount:kerf-system:kerf-controller"
		kept       = `--output=jsonpath={.items[*].metadata.annotations.cluster-autoscaler\.kubernetes\.io/scale-down-disabled}`
		row        = "--output=jsonpath={.status.products}, {.status.nodes} {.status.requested} {.status.pods}"
	)
	e.t.Log("Fourteen partitions ask for two nodes.")
	e.apply(`{apiVersion: kerf.dev/v1alpha1, kind: GPUNodePool, metadata: {name: spare},
  spec: {autoscaler: ClusterAutoscaler, nodeSelector: {pool: spare}, gpus: {model: h100-80gb, count: 1}}}`)
	e.awaitOutput("1x NVIDIA H100 80GB HBM3, 0 0 0", "get", "gpunodepool", "spare", row)
	served := notebook{namespace: namespace, name: "served", limits: "nvidia.com/mig-1g.10gb: 1", spec: "nodeSelector: {pool: spare}"}
	e.apply(served.replicas(14))
	e.awaitOutput("1x NVIDIA H100 80GB HBM3, 0 2 14", "get", "gpunodepool", "spare", row)
	if pod := e.pods(namespace, "app=served")[0]; len(pod.Spec.ResourceClaims) != 1 || pod.Annotations["cluster-autoscaler.kubernetes.io/pod-scale-up-delay"] == "" {
		e.t.Errorf("the autoscaler would act on the pod itself: %v", pod.Annotations)
	}

	e.t.Log("A stand-in can run, and the controller can make nothing else.")
	standIns, err := e.Client.CoreV1().Pods(cluster.Namespace).List(e.ctx(), metav1.ListOptions{LabelSelector: v1alpha1.NodePoolLabel})
	e.must(err)
	standIn := standIns.Items[0]
	standIn.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}
	standIn.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: "copy", Labels: map[string]string{"app": "copy"}}
	standIn.Spec.NodeSelector = nil
	manifest, err := json.Marshal(standIn)
	e.must(err)
	e.apply(string(manifest))
	e.awaitRunning(namespace, "app=copy", 1)
	for command, refusal := range map[string]string{
		"run x --image=x --namespace=kerf-system":                               "only stand-ins",
		"run x --image=x --namespace=kerf-system --labels=kerf.dev/node-pool=x": "has no privilege",
		"label node node-1 pool=spare":                                          "only the marks",
		"taint node node-1 x=y:NoSchedule":                                      "only the marks",
		"label namespace default team=x":                                        "only the label",
	} {
		if output, err := e.Kubectl(e.ctx(), append(strings.Fields(command), controller)...); !strings.Contains(fmt.Sprint(output, err), refusal) {
			e.t.Errorf("%s: got %v, want %q", command, err, refusal)
		}
	}

	e.t.Log("The pool learns from its first node, which is kept while it has claims.")
	e.apply(served.replicas(2))
	e.kubectl("label", "node", "node-1", "pool=spare")
	e.awaitRunning(namespace, "app=served", 2)
	e.awaitOutput("3x NVIDIA H100 80GB HBM3, 1 0 0", "get", "gpunodepool", "spare", row)
	e.awaitOutput("true", "get", "nodes", kept)
	e.kubectl("delete", "replicaset", "served", "--namespace", namespace)
	e.awaitOutput("", "get", "nodes", kept)
	e.awaitOutput("", "get", "pods", "--namespace", cluster.Namespace, "--selector", v1alpha1.NodePoolLabel, "--output=name")
	e.kubectl("delete", "gpunodepool", "spare")
	e.awaitOutput("", "get", "nodes", "--selector", v1alpha1.InServiceLabel, "--output=name")
}
