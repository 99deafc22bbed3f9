package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kerf-gpu/kerf/e2e/image"
)

func TestFrameworkExamplesGetTheirGPUs(t *testing.T) {
	e := use(t)
	team := e.namespace("frameworks")
	crd, err := e.RayClusterCRD(e.ctx())
	e.must(err)
	e.kubectl("create", "--validate=false", "--filename", crd)
	t.Cleanup(func() { e.kubectl("delete", "crd/rayclusters.ray.io") })
	e.eventually(func() error {
		_, err := e.Kubectl(e.ctx(), "get", "rayclusters.ray.io")
		return err
	})

	files, err := filepath.Glob("../deployments/frameworks/*.yaml")
	e.must(err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		e.must(err)
		for manifest := range strings.SplitSeq(string(text), "\n---\n") {
			if spec := e.admitExample(team, manifest); spec != nil {
				e.startStandIn(team, strings.TrimSuffix(filepath.Base(file), ".yaml"), *spec)
			}
		}
	}

	pods := e.awaitRunning(team, "", len(files))
	e.checkLogs(pods)
	got := map[string][]string{}
	for _, pod := range pods {
		for _, result := range e.allocated(&pod, &pod.Spec.Containers[0]) {
			got[pod.Name] = append(got[pod.Name], *e.device(pod.Spec.NodeName, result.Device).Attributes["type"].StringValue)
		}
	}
	want := map[string][]string{"kserve": {"mig"}, "ray": {"gpu"}, "vllm": {"mig"}, "vllm-tensor-parallel": {"gpu", "gpu"}}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

// admitExample shows an object to the API server. If its controller would create
// GPU pods, it returns their spec, from what the server kept.
func (e *env) admitExample(namespace, manifest string) *corev1.PodSpec {
	e.t.Helper()
	create := func(dryRun string) []byte {
		kept, err := e.Feed(e.ctx(), manifest, "create", "--validate=strict", "--dry-run="+dryRun, "--output=json", "--namespace", namespace)
		if err != nil {
			e.t.Fatalf("%v\n%s", err, manifest)
		}
		return []byte(kept)
	}
	var object metav1.TypeMeta
	e.must(yaml.Unmarshal([]byte(manifest), &object))
	switch object.Kind {
	case "Deployment":
		var deployment appsv1.Deployment
		e.must(yaml.Unmarshal(create("server"), &deployment))
		return &deployment.Spec.Template.Spec
	case "RayCluster":
		var ray struct {
			Spec struct {
				WorkerGroupSpecs []struct{ Template corev1.PodTemplateSpec }
			}
		}
		e.must(yaml.Unmarshal(create("server"), &ray))
		return &ray.Spec.WorkerGroupSpecs[0].Template.Spec
	case "InferenceService":
		// The server has no such kind. To KServe, a predictor with containers is a pod's spec.
		var service struct {
			metav1.PartialObjectMetadata
			Spec struct{ Predictor corev1.PodSpec }
		}
		e.must(yaml.UnmarshalStrict([]byte(manifest), &service))
		return &service.Spec.Predictor
	default:
		create("none")
		return nil
	}
}

// startStandIn checks a pod as it is written, and starts it with a shell in place of its program.
func (e *env) startStandIn(namespace, name string, spec corev1.PodSpec) {
	e.t.Helper()
	pods, pod := e.Client.CoreV1().Pods(namespace), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}
	_, err := pods.Create(e.ctx(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	e.must(err)
	main := &pod.Spec.Containers[0]
	main.Image, main.Command = image.WorkloadName, []string{"sh", "-c", "trap exit TERM; nvidia-smi -L; sleep 86400 & wait"}
	main.ReadinessProbe, main.Resources.Requests, main.Resources.Limits = nil, nil, nil
	_, err = pods.Create(e.ctx(), pod, metav1.CreateOptions{})
	e.must(err)
}
