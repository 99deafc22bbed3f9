package packing

import (
	"encoding/json"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

const (
	burstNodes  = 8
	burstPods   = 120
	gpusPerNode = 8
	eightH100s  = "H100-80GB:8"
)

// place is where a pod's partition is.
type place struct {
	Node       string
	GPU, Start int
}

func testBurst(e *env) {
	nodes, profiles := rig.Nodes(burstNodes), rig.Mix(rand.New(rand.NewPCG(1, 1)), burstPods)
	burst := rig.Burst("pod", profiles)
	e.AddClaims(e.t, burst...)
	e.start(eightH100s, nodes...)
	await := e.Watch(e.t)
	e.scheduler.Frozen(func() { e.AddPods(e.t, burst...) })
	await(len(burst), rig.Bound)

	got, used := e.audit(), sets.New[string]()
	expect(e.t, "the places", got, e.replay(nodes, rig.Names(burst), profiles))
	for _, at := range got {
		used.Insert(at.Node)
	}
	if len(used) == burstNodes {
		e.t.Error("no node was left free")
	}
	e.checkFast()
}

func testRestart(e *env) {
	burst := rig.Burst("pod", rig.Mix(rand.New(rand.NewPCG(2, 2)), burstPods))
	e.AddClaims(e.t, burst...)
	e.addNodes(eightH100s, rig.Nodes(burstNodes)...)
	// However late the kill comes, some pods are still unbound.
	e.scheduler = e.Installed.BindingAtMost(e.t, burstPods*3/4).Run(e.t, rig.Kerf)
	early, late := burst[:burstPods/2], burst[burstPods/2:]
	await := e.Watch(e.t)
	e.AddPods(e.t, early...)
	await(len(early), rig.Bound)
	// When the first of these is bound, the others are in every stage of getting there.
	await = e.Watch(e.t)
	e.scheduler.Frozen(func() { e.AddPods(e.t, late...) })
	await(1, rig.Bound)
	e.scheduler.Kill()

	waiting, err := e.Client.CoreV1().Pods(rig.Namespace).List(e.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
	must(e.t, err)
	if len(waiting.Items) == 0 {
		e.t.Fatal("the scheduler had finished before it was killed")
	}
	e.scheduler = e.Installed.Run(e.t, rig.Kerf)
	for _, w := range burst {
		e.await(w, rig.Bound)
	}
	e.t.Logf("killed with %d pods unbound; %d attempts on upstream's path afterwards", len(waiting.Items), e.scheduler.Attempts("upstream"))
	expect(e.t, "placed pods", len(e.audit()), burstPods)
}

// audit returns the place of each pod. It fails if a memory slice is booked
// twice, or a pod is not where its claim is.
func (e *env) audit() map[string]place {
	e.t.Helper()
	booked, places := map[string]uint8{}, map[string]place{}
	for _, claim := range e.claims() {
		pod, err := e.Client.CoreV1().Pods(rig.Namespace).Get(e.t.Context(), claim.Name, metav1.GetOptions{})
		must(e.t, err)
		for _, result := range claim.Status.Allocation.Devices.Results {
			device := e.devices[result.Device]
			gpu := fmt.Sprint(result.Pool, "/", device.GPU)
			if booked[gpu]&device.Slices != 0 || pod.Spec.NodeName != result.Pool {
				e.t.Errorf("pod %s on %s has %s of %s, where the slices %08b are taken", pod.Name, pod.Spec.NodeName, device.Name, gpu, booked[gpu])
			}
			booked[gpu] |= device.Slices
			places[pod.Name] = place{result.Pool, device.GPU, bits.TrailingZeros8(device.Slices)}
		}
	}
	return places
}

func (e *env) replay(nodes []*corev1.Node, pods, profiles []string) map[string]place {
	e.t.Helper()
	nodeRows, podRows := []byte("sn,cpu_milli,memory_mib,gpu,model\n"), []byte("name,cpu_milli,memory_mib,num_gpu,gpu_milli,profile\n")
	for _, node := range nodes {
		nodeRows = fmt.Appendf(nodeRows, "%s,%d,%d,%d,H100\n", node.Name, rig.NodeCPUMilli, rig.NodeMemoryMiB, gpusPerNode)
	}
	for i, profile := range profiles {
		podRows = fmt.Appendf(podRows, "%s,%d,%d,1,,%s\n", pods[i], rig.PodCPUMilli, rig.PodMemoryMiB, profile)
	}
	root, err := cluster.RepoRoot()
	must(e.t, err)
	command := exec.CommandContext(e.t.Context(), filepath.Join(root, "bin", "kerf"), "replay", "--nodes", "nodes.csv", "--pods", "pods.csv", "--as-is", "-o", "json")
	command.Dir, command.Stderr = e.t.TempDir(), e.t.Output()
	must(e.t, os.WriteFile(filepath.Join(command.Dir, "nodes.csv"), nodeRows, 0o600))
	must(e.t, os.WriteFile(filepath.Join(command.Dir, "pods.csv"), podRows, 0o600))
	output, err := command.Output()
	must(e.t, err)
	var report struct {
		PerSeed []struct {
			Assignments []struct {
				Pod, Node string
				Devices   []struct{ GPU, PlacementStart int }
			}
		}
	}
	must(e.t, json.Unmarshal(output, &report))
	places := map[string]place{}
	for _, a := range report.PerSeed[0].Assignments {
		places[a.Pod] = place{a.Node, a.Devices[0].GPU, a.Devices[0].PlacementStart}
	}
	return places
}
