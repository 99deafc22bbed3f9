package measure

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	clienttesting "k8s.io/client-go/testing"

	"github.com/kerf-gpu/kerf/internal/cli/measure/load"
	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/replica"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

const header = "service,profile,batch,processes,rate,latency_ms,board\n"

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func has(t *testing.T, text, want string) {
	t.Helper()
	if !strings.Contains(text, want) {
		t.Errorf("no %q in %q", want, text)
	}
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	testcheck.Must(t, err)
	return string(text)
}

func TestScratchNamespace(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gpu")
	report, err := Run(t.Context(), r, r.request)
	testcheck.Must(t, err)
	same(t, r.changes("create"), []string{
		"namespaces/ID", "serviceaccounts/default", "configmaps/settings", "secrets/key", "secrets/pull", "secrets/ID",
		"resourceclaimtemplates/ID-1", "pods/ID-1", "pods/ID-1-load",
	})
	same(t, r.changes("delete"), []string{"namespaces/ID"})
	pod := r.replicas[0]
	for _, action := range r.Actions() {
		if action.Matches("create", "namespaces") {
			same(t, action.(clienttesting.CreateAction).GetObject().(*corev1.Namespace).Labels,
				map[string]string{runLabel: pod.Namespace, "kerf.dev/isolation": "required", "pod-security.kubernetes.io/enforce": "restricted"})
		}
	}
	same(t, pod.Spec.ImagePullSecrets, []corev1.LocalObjectReference{{Name: "pull"}})
	// A thousand requests at 50 a second hold the GPU for 20 s, of which an hour costs 1.80.
	same(t, []float64{report.Results[0].GPUSecondsPerThousand, *report.Results[0].CostPerThousand}, []float64{20, 0.01})
}

func TestHalfWrittenSlicesFailNoSize(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gpu")
	halfWritten := &resourceapi.ResourceSliceList{Items: []resourceapi.ResourceSlice{{Spec: resourceapi.ResourceSliceSpec{Pool: resourceapi.ResourcePool{ResourceSliceCount: 2}}}}}
	rewriting := false
	r.started = func(int, *corev1.Pod) { rewriting = true }
	r.PrependReactor("list", "resourceslices", func(clienttesting.Action) (bool, runtime.Object, error) {
		defer func() { rewriting = false }()
		return rewriting, halfWritten, nil
	})
	report, err := Run(t.Context(), r, r.request)
	testcheck.Must(t, err)
	same(t, report.Results[0].GPUFraction, 1.0)
}

func TestAReplicaThatStaysUnreadyIsMentionedOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gpu")
	looks := 0
	r.PrependReactor("get", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		looks++
		unready := corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}}
		return looks <= 2, &corev1.Pod{Spec: corev1.PodSpec{NodeName: "one"}, Status: unready}, nil
	})
	_, err := Run(t.Context(), r, r.request)
	testcheck.Must(t, err)
	same(t, strings.Count(strings.Join(r.notes, "\n"), "check --port"), 1)
}

func TestTheFileSurvivesASpreadsheetWithDecimalCommas(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gpu")
	r.outcome.Sustained = &load.Step{GoodPerSecond: 1.2345, LatencyMS: 75.293}
	_, err := Run(t.Context(), r, r.request)
	testcheck.Must(t, err)
	resaved := strings.NewReplacer(",", ";", ".", ",").Replace(read(t, r.request.File))
	testcheck.Must(t, os.WriteFile(r.request.File, []byte(resaved), 0o600))
	rows, err := measurements.Read(r.request.File)
	testcheck.Must(t, err)
	same(t, []float64{rows[0].Rate, rows[0].LatencyMS}, []float64{1.23, 75.29})
}

func TestReplicaBesideTheDeploymentGetsNoTraffic(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gpu")
	r.request.Deployment.Spec.Template.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "weights"}}
	_, err := Run(t.Context(), r, r.request)
	has(t, fmt.Sprint(err), "weights cannot follow the replica into a scratch namespace; give --same-namespace")
	same(t, r.changes("create"), nil)

	r.request.SameNamespace = true
	_, err = Run(t.Context(), r, r.request)
	testcheck.Must(t, err)
	pod, c := r.replicas[0], r.replicas[0].Spec.Containers[0]
	if pod.Namespace != "shop" || len(pod.Labels) != 1 || pod.Spec.HostNetwork || pod.Spec.PriorityClassName != "" || c.Ports[0].HostPort != 0 || c.LivenessProbe != nil {
		t.Errorf("the replica is not set apart: %v", pod)
	}
	same(t, sets.New(r.changes("delete")...), sets.New(r.changes("create")...))
}

func TestOtherSizesAndRowsSurviveAFailure(t *testing.T) {
	t.Parallel()
	r := newRig(t, "1g.6gb", "2g.12gb", "7g.80gb", "gpu")
	kept := header + "other,gpu,1,1,7,8,NVIDIA A30\nranker,1g.6gb,1,1,3,4,NVIDIA A30\n"
	testcheck.Must(t, os.WriteFile(r.request.File, []byte(kept+"ranker,gpu,1,1,1,1,NVIDIA A30\n"), 0o600))
	r.started = func(number int, pod *corev1.Pod) {
		switch number {
		case 1:
			end := &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error", Message: "loading\nCUDA out of memory\nRuntimeError: engine failed\n"}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{State: corev1.ContainerState{Terminated: end}}}
		case 2:
			pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Message: "cannot allocate all claims"}}}
		}
	}
	report, err := Run(t.Context(), r, r.request)
	testcheck.Must(t, err)
	for i, want := range []string{"exit code 1): CUDA out of memory", "cannot allocate all claims", "they offer 1g.6gb 2g.12gb gpu"} {
		has(t, report.Results[i].Problem, want)
	}
	same(t, read(t, r.request.File), kept+"ranker,gpu,1,1,50,12.5,NVIDIA A30\n")
	has(t, strings.Join(r.notes, "\n"), "keeps its earlier row for 1g.6gb")
}

func TestInterruptKeepsWhatWasMeasured(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gpu", "1g.6gb")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	r.started = func(number int, _ *corev1.Pod) {
		if number == 2 {
			interrupt()
		}
	}
	r.PrependReactor("delete", "namespaces", func(clienttesting.Action) (bool, runtime.Object, error) {
		return true, nil, apierrors.NewForbidden(corev1.Resource("namespaces"), "", errors.New("no"))
	})
	report, err := Run(ctx, r, r.request)
	if !errors.Is(err, context.Canceled) || len(report.Results) != 1 {
		t.Errorf("%v, %+v", err, report)
	}
	same(t, read(t, r.request.File), header+"ranker,gpu,1,1,50,12.5,NVIDIA A30\n")
	same(t, r.notes[len(r.notes)-1], "The clean-up failed. Finish it with: kubectl delete namespace "+r.replicas[0].Namespace)
}

func TestWrongRequestEndsTheRun(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gpu", "1g.6gb")
	r.outcome = load.Outcome{Failure: "404", Misdirected: true}
	_, err := Run(t.Context(), r, r.request)
	has(t, fmt.Sprint(err), "check --path")
	same(t, r.changes("delete"), []string{"namespaces/ID"})
}

func TestSomebodysFileIsBackedUp(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gpu")
	const original = "Service;Size;RPS;Latency ms;Note\r\nother;1g.6gb;7;8;keep me\r\n"
	testcheck.Must(t, os.WriteFile(r.request.File, []byte(original), 0o600))
	_, err := Run(t.Context(), r, r.request)
	testcheck.Must(t, err)
	same(t, read(t, r.request.File), header+"other,1g.6gb,,,7,8,\nranker,gpu,1,1,50,12.5,NVIDIA A30\n")
	backups, _ := filepath.Glob(r.request.File + ".*.bak")
	same(t, read(t, strings.Join(backups, "")), original)
}

func TestRefusedBeforeAnythingIsCreated(t *testing.T) {
	for want, spoil := range map[string]func(*Request){
		"never uses KERF_BATCH":     func(r *Request) { r.Batches = []int{1, 8} },
		"never uses KERF_PROCESSES": func(r *Request) { r.Processes = []int{1, 2} },
		"give --port":               func(r *Request) { r.Deployment.Spec.Template.Spec.Containers[0].Ports = nil },
		"namespace other lacks":     func(r *Request) { r.Deployment.Namespace = "other" },
		"cannot write beside":       func(r *Request) { r.File = filepath.Join(r.File, "m.csv") },
		"a file is for one board": func(r *Request) {
			testcheck.Must(t, os.WriteFile(r.File, []byte(header+"a,gpu,1,1,1,1,NVIDIA L4\n"), 0o600))
		},
		"has no header": func(r *Request) { testcheck.Must(t, os.WriteFile(r.File, []byte("my notes\n"), 0o600)) },
	} {
		r := newRig(t, "gpu")
		spoil(&r.request)
		_, err := Run(t.Context(), r, r.request)
		has(t, fmt.Sprint(err), want)
		same(t, r.changes("create"), nil)
	}
}

func TestBatchDefaultsToTheDeploymentsOwn(t *testing.T) {
	r := run{Request: newRig(t, "gpu").request}
	r.Deployment.Spec.Template.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "KERF_BATCH", Value: "16"}}
	shapes, err := r.listShapes()
	testcheck.Must(t, err)
	same(t, shapes, []replica.Shape{{Size: "gpu", Batch: 16, Processes: 1}})
}

func TestPickBoard(t *testing.T) {
	type sizes = []measurements.Size
	offers := map[string]sets.Set[measurements.Size]{
		"NVIDIA A100 80GB PCIe": sets.New(sizes{"1g.10gb", "2g.20gb"}...),
		"NVIDIA H200":           sets.New(sizes{"gpu", "1g.18gb"}...),
		"NVIDIA H200 NVL":       sets.New(sizes{"gpu"}...),
	}
	for _, c := range []struct {
		name  string
		sizes sizes
		want  string
	}{
		{"", sizes{"1g.10gb", "2g.20gb", "gpu"}, "NVIDIA A100 80GB PCIe <nil>"},
		{"a100-80gb", sizes{"1g.10gb"}, "NVIDIA A100 80GB PCIe <nil>"},
		{"H200", sizes{"gpu"}, "NVIDIA H200 <nil>"},
		{"L4", sizes{"gpu"}, "NVIDIA L4 <nil>"},
		{"", sizes{"gpu"}, "give --board one of: NVIDIA H200, NVIDIA H200 NVL"},
		{"H300", sizes{"gpu"}, `no GPU is a "H300"`},
		{"A100", sizes{"1g.5gb"}, "offers 1g.10gb 2g.20gb"},
	} {
		b, err := pickBoard(offers, c.name, c.sizes)
		has(t, fmt.Sprint(b.product, " ", err), c.want)
	}
}

func TestBodies(t *testing.T) {
	for _, c := range []struct {
		name, text string
		stream     bool
		want       string
	}{
		{"a.json", "\ufeff{\"a\": 1}\r\n", false, `POST / application/json ["{\"a\": 1}"]`},
		{"a.png", "\x89PNG\r\n\x1a\n\xff", false, `image/png ["\x89PNG\r\n\x1a\n\xff"]`},
		{"a.jsonl", "{\"prompt\":\"<\",\"stream\":false}\r\n\r\n{\"prompt\":1}", true, `/v1/completions application/json ["{\"prompt\":\"<\",\"stream\":true}\n" "{`},
		{"a.json", `{"messages":[]}`, true, "/v1/chat/completions"},
		{"a.json", "null", true, "--stream needs"},
		{"a.json", "{", false, "is not JSON"},
		{"a.jsonl", "{}\n{\n", false, "line 2"},
		{"a.bin", string(slices.Repeat([]byte{1}, MaxBodyBytes+1)), false, "the limit"},
	} {
		path := filepath.Join(t.TempDir(), c.name)
		testcheck.Must(t, os.WriteFile(path, []byte(c.text), 0o600))
		bodies, err := ReadBodies(path)
		request := load.Request{Bodies: bodies, Stream: c.stream, Header: map[string][]string{}}
		err = errors.Join(err, Complete(&request))
		has(t, fmt.Sprintf("%s %s %s %q %v", request.Method, request.Path, request.Header.Get("Content-Type"), request.Bodies, err), c.want)
	}
}
