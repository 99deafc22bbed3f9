package packing

import (
	"context"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var (
	must       = testcheck.Must
	eventually = testcheck.Eventually
)

// The tests share a control plane. Each has its own nodes and its own scheduler.
func TestTheScheduler(t *testing.T) {
	r := rig.Start(t, cluster.Config{
		APIServerOnly:  true,
		FeatureGates:   []string{"GenericWorkload=true", "TopologyAwareWorkloadScheduling=true"},
		APIServerFlags: []string{"--runtime-config=scheduling.k8s.io/v1beta1=true"},
	})
	addPriorityClasses(t, r)
	addNICClass(t, r)
	for _, test := range []struct {
		name string
		run  func(*env)
	}{
		{"gets the pods that use devices, and no others", testRouting},
		{"lets a routed pod be applied again", testApplyingTwice},
		{"packs a burst as replay predicts", testBurst},
		{"books nothing twice when killed", testRestart},
		{"says why a pod waits, and places it once it fits", testVerdict},
		{"judges a claim that stalls upstream's search", testHopelessClaim},
		{"serves extended resources", testExtendedResource},
		{"packs shares", testShares},
		{"sees a claim's namespace and configs as admission wrote them", testSharingSelectors},
		{"keeps sharers that disagree apart", testSharersApart},
		{"prefers NVLink neighbours", testNVLink},
		{"finds a GPU by its UUID on both paths", testUUIDs},
		{"leaves hard claims to upstream", testUpstreamPath},
		{"retries on upstream's path after a disagreement", testDisagreement},
		{"preempts after a disagreement", testPreemptionAfterADisagreement},
		{"gives the smallest device that serves, on either path", testSmallest},
		{"keeps the order of firstAvailable, and preempts for it", testFirstAvailable},
		{"gives the smallest devices that meet a constraint, and preempts for them", testConstraints},
		{"places a GPU beside a NIC, and preempts for either", testGPUBesideNIC},
		{"keeps to a pod's own wishes", testWishes},
		{"preempts the cheapest victims, and keeps their place for the preemptor", testCheapestVictims},
		{"spares a shared claim and a disruption budget", testProtectedVictims},
		{"keeps each preemptor's own place", testNomineesKeepTheirOwnPlaces},
		{"gives a moved pod's replacement its booked place, or one as capable", testBookings},
		{"serves the least slack first", testDeadlines},
		{"parks a costly pod, and says why", testCostlyPods},
		{"serves a pod before another tenant's backlog", testBacklogOfAnotherTenant},
		{"reads the gangs of the coscheduling plugin and Volcano", testOperatorsMarkers},
		{"counts NICs for a gang", testGangBesideNICs},
		{"completes a gang that it was killed while binding", testGangKilledWhileBinding},
		{"preempts a whole gang for a gang", testGangPreemption},
		{"gets a PodGroup whole", testPodGroup},
		{"gives a gang all its GPUs or none", testGang},
		{"preempts for a PodGroup within its topology", testPodGroupTopology},
		{"serves the device plugin's names for partitions", testProfileResources},
		{"has a stand-in, MostAllocated, that packs only extended resources", testMostAllocated},
	} {
		t.Run(test.name, func(t *testing.T) {
			e := &env{Rig: r, t: t}
			t.Cleanup(e.clear)
			test.run(e)
		})
	}
}

// env is one test's view of the rig.
type env struct {
	*rig.Rig
	t         *testing.T
	scheduler *rig.Scheduler
	devices   map[string]rig.Device
}

func (e *env) addNodes(gpus string, nodes ...*corev1.Node) {
	boards := rig.Discover(e.t, gpus)
	e.devices = map[string]rig.Device{}
	for _, device := range boards.Devices() {
		e.devices[device.Name] = device
	}
	e.AddNodes(e.t, boards, nodes...)
}

// start adds nodes, and then runs kerf-scheduler.
func (e *env) start(gpus string, nodes ...*corev1.Node) {
	e.addNodes(gpus, nodes...)
	e.scheduler = e.Installed.Run(e.t, rig.Kerf)
}

func (e *env) clear() {
	names, err := e.Kubectl(context.WithoutCancel(e.t.Context()), "get", "pods,resourceclaims", "--output=jsonpath={.items[*].metadata.name}")
	must(e.t, err)
	e.Remove(e.t, strings.Fields(names)...)
	e.RemoveNodes(e.t)
}

// place submits workloads, and returns the node of each.
func (e *env) place(workloads ...rig.Workload) (nodes []string) {
	e.t.Helper()
	e.submit(workloads...)
	for _, w := range workloads {
		nodes = append(nodes, e.await(w, rig.Bound).Spec.NodeName)
	}
	return nodes
}

// refuse submits a workload, and waits for a verdict that has some text.
func (e *env) refuse(w rig.Workload, text string) {
	e.t.Helper()
	e.submit(w)
	e.await(w, func(pod *corev1.Pod) bool { return strings.Contains(rig.Verdict(pod), text) })
}

func (e *env) await(w rig.Workload, wanted func(*corev1.Pod) bool) (pod *corev1.Pod) {
	e.t.Helper()
	eventually(e.t, func() (err error) {
		if pod, err = e.Client.CoreV1().Pods(rig.Namespace).Get(e.t.Context(), w.Pod.Name, metav1.GetOptions{}); err == nil && !wanted(pod) {
			return fmt.Errorf("pod %s has the node %q and the verdict %q", pod.Name, pod.Spec.NodeName, rig.Verdict(pod))
		}
		return err
	})
	return pod
}

// hold gives a bound pod the device of a kind that starts at a slice.
func (e *env) hold(node string, gpu int, kind string, start int) rig.Workload {
	e.t.Helper()
	w := rig.Claiming(fmt.Sprintf("held-%s-%d-%d", node, gpu, start), "mig.nvidia.com", 1)
	must(e.t, e.Allocate(e.t.Context(), w, node, e.device(gpu, kind, start), true))
	return w
}

func (e *env) device(gpu int, kind string, start int) string {
	e.t.Helper()
	for name, d := range e.devices {
		if d.GPU == gpu && d.Kind == kind && bits.TrailingZeros8(d.Slices) == start {
			return name
		}
	}
	e.t.Fatalf("GPU %d has no %s at %d", gpu, kind, start)
	return ""
}

func (e *env) claims() []resourceapi.ResourceClaim {
	e.t.Helper()
	list, err := e.Client.ResourceV1().ResourceClaims(rig.Namespace).List(e.t.Context(), metav1.ListOptions{})
	must(e.t, err)
	return list.Items
}

// gpus lists the GPUs of the claims whose names have a prefix, each once, as NODE/INDEX.
func (e *env) gpus(prefix string) []string {
	e.t.Helper()
	used := map[string]bool{}
	for _, claim := range e.claims() {
		if strings.HasPrefix(claim.Name, prefix) && claim.Status.Allocation != nil {
			for _, result := range claim.Status.Allocation.Devices.Results {
				used[fmt.Sprint(result.Pool, "/", e.devices[result.Device].GPU)] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(used))
}

// checkFast checks that every attempt so far took the fast path, and that upstream agreed.
func (e *env) checkFast() {
	e.t.Helper()
	if fast, upstream, refused := e.scheduler.Attempts("fast"), e.scheduler.Attempts("upstream"), e.scheduler.Disagreements(); fast == 0 || upstream+refused > 0 {
		e.t.Errorf("%d attempts on the fast path, %d on upstream's, %d disagreements", fast, upstream, refused)
	}
}

func expect[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
