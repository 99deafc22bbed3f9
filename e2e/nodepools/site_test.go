//go:build interop

package nodepools

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/e2e/image"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

// groupLabel names a Node's group at the autoscaler. Each node has one H100.
const groupLabel = "example.com/group"

const (
	goodGroup = "good"
	// The autoscaler refuses to grow fullGroup.
	fullGroup = "full"
	// The machines of silentGroup never boot.
	silentGroup = "silent"
)

// gpuTaint is on the nodes of every group.
const gpuTaint = "{key: nvidia.com/gpu, effect: NoSchedule}"

// site is a cluster in which Kerf's controller and scheduler run on the one real node, which has no GPU.
type site struct {
	*cluster.Cluster
	*machines
	t     *testing.T
	began time.Time
}

func start(t *testing.T) *site {
	s := &site{t: t, began: time.Now(), Cluster: harness.StartCluster(t, cluster.Config{Nodes: []string{""}})}
	harness.LogOnFailure(t, s.Cluster,
		"get gpunodepools --output=yaml", "get nodes --show-labels", "get pods --all-namespaces --output=wide", "events --namespace=kerf-system",
		"logs --namespace=kerf-system deployment/kerf-controller --tail=80",
	)
	testcheck.Must(t, s.Install(t.Context(), cluster.WithScheduler, "scheduler.replicas=1", "controller.replicas=1", "mps.enabled=false",
		"plugin.nodeSelector.accelerated=h100"))

	log.SetLogger(klog.Background())
	types := runtime.NewScheme()
	testcheck.Must(t, errors.Join(scheme.AddToScheme(types), v1alpha1.AddToScheme(types)))
	api, err := client.NewWithWatch(s.RESTConfig, client.Options{Scheme: types})
	testcheck.Must(t, err)
	s.machines = startMachines(t, api)
	return s
}

// runAutoscaler runs a program as the cluster's administrator until the test ends.
func (s *site) runAutoscaler(program string, env []string, args ...string) {
	output, err := os.Create(filepath.Join(s.t.ArtifactDir(), "autoscaler.log"))
	testcheck.Must(s.t, err)
	command := exec.CommandContext(s.t.Context(), program, args...)
	command.Env = slices.Concat(env, []string{"KUBECONFIG=" + s.Kubeconfig()})
	command.Stdout, command.Stderr, command.SysProcAttr = output, output, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testcheck.Must(s.t, command.Start())
	s.t.Cleanup(func() {
		_ = command.Wait() // It has been killed.
		text, err := os.ReadFile(output.Name())
		testcheck.Must(s.t, errors.Join(err, output.Close()))
		if s.t.Failed() {
			s.t.Logf("%s logged:\n%s", program, text[max(0, len(text)-10_000):])
		}
	})
}

func (s *site) await(what string, check func() error) {
	s.t.Helper()
	testcheck.Eventually(s.t, check)
	s.t.Logf("%3.0f s: %s", time.Since(s.began).Seconds(), what)
}

func (s *site) kubectl(args ...string) string {
	s.t.Helper()
	output, err := s.Kubectl(s.t.Context(), args...)
	testcheck.Must(s.t, err)
	return output
}

func (s *site) apply(format string, values ...any) {
	s.t.Helper()
	_, err := s.Feed(s.t.Context(), "---\n"+fmt.Sprintf(format, values...), "apply")
	testcheck.Must(s.t, err)
}

// workload has the parts of a pod in which the tests' Deployments differ, as YAML.
type workload struct{ name, annotations, spec, resources string }

func (s *site) deploy(w workload, replicas int) {
	s.t.Helper()
	s.apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: %[2]d, selector: {matchLabels: {app: %[1]s}}, template: {
  metadata: {labels: {app: %[1]s}, annotations: {%[7]s}},
  spec: {tolerations: [%[3]s], containers: [{name: main, image: %[4]q, resources: {%[5]s}}], %[6]s}}}}`,
		w.name, replicas, gpuTaint, image.WorkloadName, w.resources, w.spec, w.annotations)
}

func (s *site) pods(namespace, selector string) []corev1.Pod {
	s.t.Helper()
	list, err := s.Client.CoreV1().Pods(namespace).List(s.t.Context(), metav1.ListOptions{LabelSelector: selector})
	testcheck.Must(s.t, err)
	return list.Items
}

func (s *site) podsOf(w workload) []corev1.Pod {
	s.t.Helper()
	return s.pods(metav1.NamespaceDefault, "app="+w.name)
}

// running returns the names of a workload's pods that run, and are not being deleted.
func (s *site) running(w workload) (names []string) {
	s.t.Helper()
	for _, pod := range s.podsOf(w) {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

func (s *site) nodes(group string) []corev1.Node {
	s.t.Helper()
	list, err := s.Client.CoreV1().Nodes().List(s.t.Context(), metav1.ListOptions{LabelSelector: groupLabel + "=" + group})
	testcheck.Must(s.t, err)
	return list.Items
}

// awaitRunning waits until a workload runs and Kerf asks for no more nodes. The
// good group must have had exactly that many nodes by then, since the test began.
func (s *site) awaitRunning(w workload, replicas, launches int) {
	s.t.Helper()
	s.await(fmt.Sprintf("%d of %s run, after %d launches", replicas, w.name, launches), func() error {
		if running := len(s.running(w)); running != replicas {
			return fmt.Errorf("%d pods of %s run, and %d should", running, w.name, replicas)
		}
		if standIns := s.pods(cluster.Namespace, "kerf.dev/node-pool"); len(standIns) > 0 {
			return fmt.Errorf("the stand-in %s is left", standIns[0].Name)
		}
		return nil
	})
	s.checkLaunches(launches)
}

func (s *site) checkLaunches(want int) {
	s.t.Helper()
	if got := s.launches(goodGroup); got != want {
		s.t.Fatalf("%d nodes have been launched, and %d were needed", got, want)
	}
}

func (s *site) awaitNodes(count int) {
	s.t.Helper()
	s.await(fmt.Sprintf("%d nodes are left", count), func() error {
		if nodes := len(s.nodes(goodGroup)); nodes != count {
			return fmt.Errorf("there are %d nodes, and should be %d", nodes, count)
		}
		return nil
	})
}

// hasEvent looks for an Event on a pod whose name has a prefix.
func (s *site) hasEvent(namespace, prefix, source, reason string) error {
	list, err := s.Client.CoreV1().Events(namespace).List(s.t.Context(), metav1.ListOptions{FieldSelector: "source=" + source + ",reason=" + reason})
	if err == nil && !slices.ContainsFunc(list.Items, func(e corev1.Event) bool { return strings.HasPrefix(e.InvolvedObject.Name, prefix) }) {
		return fmt.Errorf("%s has not reported %s for %s/%s*", source, reason, namespace, prefix)
	}
	return err
}
