package usage

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/sim"
	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

func busy(percent, mebibytes int) sim.Process {
	return sim.Process{Utilization: percent, MemoryMiB: mebibytes}
}

func TestSharers(t *testing.T) {
	n := newNode(t, "H100-80GB:4")
	for name, percent := range map[string]int{"a": 10, "b": 30, "c": 50} {
		n.prepare(name, "0/shared", "pod-"+name)
		n.run("pod-"+name, "0/shared", busy(percent, 100*percent))
	}
	n.prepare("idle", "0/shared", "pod-idle")

	n.prepare("joint", "1/gpu", "first", "second")
	n.run("first", "1/gpu", busy(20, 1))
	n.run("second", "1/gpu", busy(15, 2))
	n.run("second", "1/gpu", busy(25, 4))

	// One pod has two shares of a GPU, one in each container.
	n.prepare("left", "2/shared", "both")
	n.prepare("right", "2/shared", "both")
	n.run("both", "2/shared", busy(5, 1), "left")
	n.run("both", "2/shared", busy(40, 1), "right")

	// This container has mounted something at a neighbour's marker.
	n.prepare("forger", "2/shared", "pod-forger")
	n.run("pod-forger", "2/shared", busy(20, 1), "left", "forger")

	// A process that the node does not show may be this claim's.
	n.prepare("unseen", "3/shared", "pod-unseen")
	n.Must(n.Hold(3, sim.WholeGPU, sim.Process{PID: 999, Utilization: 70}))

	want := values{
		"kerf_claim_utilization_ratio claim=a":                           0.1,
		"kerf_claim_utilization_ratio claim=b":                           0.3,
		"kerf_claim_utilization_ratio claim=c":                           0.5,
		"kerf_claim_utilization_ratio claim=idle":                        0,
		"kerf_claim_idle_seconds claim=c":                                0,
		"kerf_claim_memory_used_bytes claim=b":                           3000 * gpu.MiB,
		"kerf_claim_memory_allocated_bytes claim=b":                      10 << 30,
		"kerf_claim_allocated_ratio claim=b":                             0.1875,
		"kerf_gpu_utilization_ratio gpu=0":                               0.9,
		"kerf_gpu_temperature_celsius gpu=0":                             75,
		"kerf_gpu_stranded_ratio gpu=0":                                  0.25,
		"kerf_gpu_stranded_ratio gpu=2":                                  0,
		"kerf_claim_allocated_ratio claim=joint":                         1,
		"kerf_claim_utilization_ratio claim=joint":                       0.6,
		"kerf_pod_utilization_ratio pod=first":                           0.2,
		"kerf_pod_utilization_ratio pod=second":                          0.4,
		"kerf_pod_memory_used_bytes pod=second":                          6 * gpu.MiB,
		"kerf_claim_pod_info claim=joint":                                2,
		"kerf_claim_utilization_ratio claim=left":                        0.05,
		"kerf_claim_utilization_ratio claim=right":                       0.4,
		"kerf_claim_utilization_ratio claim=forger":                      0.2,
		"kerf_claim_memory_used_bytes claim=joint":                       7 * gpu.MiB,
		"DCGM_FI_DEV_FB_FREE gpu=1":                                      81559 - hardware.ReservedMiB - 7,
		"kerf_gpu_utilization_ratio gpu=3":                               0.7,
		"kerf_claim_utilization_ratio claim=unseen":                      absent,
		"DCGM_FI_DEV_GPU_UTIL gpu=0":                                     90,
		"DCGM_FI_DEV_GPU_UTIL pod=pod-b container=main dra_claim_name=b": 30,
		"DCGM_FI_DEV_GPU_UTIL gpu=1":                                     60,
		"DCGM_FI_DEV_GPU_UTIL gpu=3 pod=":                                70,
		"DCGM_FI_DEV_FB_FREE pod=pod-b":                                  10240 - 3000,

		fmt.Sprint("DCGM_FI_DEV_GPU_TEMP hostname=node Hostname=node device=nvidia", n.GPU(0).Minor): 75,
	}
	n.await(want)
	n.eventually(func() error {
		if sum := n.scrape(); sum("kerf_claim_idle_seconds claim=idle") <= 0 || sum("kerf_claim_busy_seconds_total claim=c") <= 0 {
			return errors.New("the idle or the busy seconds do not rise")
		}
		return nil
	})

	t.Log("a restart needs only the records")
	n.stop()
	n.start()
	n.await(want)

	answer := httptest.NewRecorder()
	n.tracker.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, report.Path+"?pod="+uidOf("pod-b")+"&pod=unknown", nil))
	var got report.Node
	n.Must(json.Unmarshal(answer.Body.Bytes(), &got))
	g, d := n.device("0/shared")
	if diff := cmp.Diff([]report.Pod{{Namespace: "team", Name: "pod-b", UID: types.UID(uidOf("pod-b")), Devices: []report.Device{{
		Claim: "b", ClaimUID: types.UID(uidOf("b")), Name: g.DeviceName(d), GPUUUID: g.UUID,
		UtilizationPercent: new(30.0), MemoryUtilizationPercent: new(0.0), MemoryUsedBytes: new(int64(3000 * gpu.MiB)), MemoryAllocatedBytes: 10 << 30,
		IdleSeconds: new(0.0), TemperatureCelsius: new(75.0), PowerWatts: new(637.0),
	}}}}, got.Pods, cmpopts.EquateApprox(0, 0.01)); diff != "" {
		t.Error(diff)
	}
	if len(got.GPUs)+len(got.Claims) > 0 {
		t.Errorf("an answer by pod also has %v and %v", got.GPUs, got.Claims)
	}
}

func TestPartitionsAndMPS(t *testing.T) {
	n := newNode(t, "H100-80GB:2,A100-40GB:1+mig")
	n.prepare("small", "0/1g.10gb@6", "lone")
	n.prepare("large", "0/3g.40gb@0", "working", "waiting")
	n.prepare("crowded", "0/1g.10gb@5", "one", "other")
	n.prepare("ampere", "2/1g.5gb@6", "old")
	lone := n.run("lone", "0/1g.10gb@6", busy(80, 512))
	n.run("working", "0/3g.40gb@0", busy(40, 1))
	n.run("one", "0/1g.10gb@5", busy(10, 1))
	n.run("other", "0/1g.10gb@5", busy(20, 2))
	n.run("old", "2/1g.5gb@6", busy(60, 256))

	g, d := n.device("1/mps")
	hold := record.NewHold(g, gpu.Use{Device: d}, false)
	n.tracker.Hold(record.Claim{UID: uidOf("mps"), Name: "mps", Holds: []record.Hold{hold}, Pods: []record.Pod{{Name: "client", UID: uidOf("client")}}})
	n.run("kerf-mps", "1/mps", sim.Process{MPS: hardware.MPSServer, MemoryMiB: 30})
	n.run("client", "1/mps", sim.Process{MPS: hardware.MPSClient, Utilization: 45, MemoryMiB: 128})

	n.await(values{
		"kerf_claim_utilization_ratio claim=small profile=1g.10gb": 0.8,
		"kerf_claim_allocated_ratio claim=small":                   0.134,
		"kerf_pod_memory_used_bytes pod=lone":                      512 * gpu.MiB,
		"kerf_pod_utilization_ratio pod=working":                   0.4,
		"kerf_pod_utilization_ratio pod=waiting":                   0,
		"kerf_claim_utilization_ratio claim=crowded":               0.3,
		"kerf_pod_utilization_ratio claim=crowded":                 absent,
		"kerf_pod_memory_used_bytes pod=other":                     2 * gpu.MiB,
		"kerf_gpu_utilization_ratio gpu=0":                         0.134*1.1 + 0.464*0.4,
		// Only slice 4 can still be had.
		"kerf_gpu_stranded_ratio gpu=0":                                1 - 3*0.134 - 0.464,
		"DCGM_FI_PROF_GR_ENGINE_ACTIVE pod=lone GPU_I_PROFILE=1g.10gb": 0.8,
		"DCGM_FI_PROF_GR_ENGINE_ACTIVE dra_claim_name=crowded":         0.3,
		"DCGM_FI_DEV_GPU_UTIL gpu=0":                                   absent,

		"kerf_claim_memory_used_bytes claim=ampere":  256 * gpu.MiB,
		"kerf_claim_utilization_ratio claim=ampere":  absent,
		"kerf_claim_busy_seconds_total claim=ampere": absent,
		"kerf_claim_idle_seconds claim=ampere":       absent,
		"kerf_pod_utilization_ratio pod=old":         absent,
		"kerf_gpu_utilization_ratio gpu=2":           absent,
		"DCGM_FI_PROF_GR_ENGINE_ACTIVE gpu=2":        absent,

		"kerf_claim_memory_used_bytes claim=mps":  128 * gpu.MiB,
		"kerf_claim_utilization_ratio claim=mps":  absent,
		"kerf_claim_busy_seconds_total claim=mps": absent,
		"kerf_pod_utilization_ratio pod=client":   absent,
		"kerf_gpu_utilization_ratio gpu=1":        0.45,
	})

	t.Log("the answer by claim has the gauges' figures")
	byClaim, _ := n.tracker.byClaim()
	var lines []string
	show := func(ratio *float64) string {
		if ratio == nil {
			return "?"
		}
		return fmt.Sprintf("%.2f", *ratio)
	}
	for _, g := range byClaim.GPUs {
		lines = append(lines, fmt.Sprint("GPU ", g.Index, " ", show(g.UtilizationRatio)))
	}
	for _, c := range byClaim.Claims {
		lines = append(lines, fmt.Sprintf("%s %v %s %s %d", c.Name, c.Pods, show(c.UtilizationRatio), show(c.BusyRatio), *c.MemoryUsedBytes/gpu.MiB))
	}
	if diff := cmp.Diff([]string{
		"GPU 0 0.33", "GPU 1 0.45", "GPU 2 ?", "mps [client] ? ? 128", "ampere [old] ? ? 256",
		"crowded [one other] 0.30 0.04 3", "large [working waiting] 0.40 0.19 1", "small [lone] 0.80 0.11 512",
	}, lines); diff != "" {
		t.Error(diff)
	}

	t.Log("a partition made again under the same ID inherits nothing")
	n.Must(n.Release(0, lone))
	n.unprepare("small")
	n.prepare("next", "0/1g.10gb@6", "successor")
	var first float64
	n.eventually(func() error {
		if first = n.scrape()("kerf_claim_utilization_ratio claim=next"); first == absent {
			return errors.New("the new partition has no utilisation")
		}
		return nil
	})
	if sum := n.scrape(); first != 0 || sum("kerf_claim_allocated_seconds_total claim=small") <= 0 || sum("kerf_claim_allocated_ratio claim=small") != absent {
		t.Errorf("the new claim starts at %v, or the old one has not left just its counters", first)
	}
}

func TestTroubleStaysOnItsGPU(t *testing.T) {
	n := newNode(t, "H100-80GB:3")
	n.prepare("hung", "0/1g.10gb@6", "a")
	n.prepare("fine", "1/gpu", "b")
	n.prepare("lost", "2/gpu", "c")
	n.run("b", "1/gpu", busy(30, 1))
	n.await(values{"kerf_claim_utilization_ratio claim=hung": 0, "kerf_claim_utilization_ratio claim=lost": 0})

	n.Must(n.Inject(sim.Fault{Call: "GpmMigSampleGet", GPUs: []int{0}, Hang: true}))
	n.Must(n.Inject(sim.Fault{Call: sim.AnyCall, GPUs: []int{2}, Return: hardware.ErrGPULost}))
	n.await(values{
		"kerf_claim_utilization_ratio claim=hung": absent, "kerf_gpu_power_watts gpu=0": absent, "kerf_claim_allocated_ratio claim=hung": 0.134,
		"kerf_claim_utilization_ratio claim=lost": absent, "kerf_claim_utilization_ratio claim=fine": 0.3,
	})

	t.Log("while the call hangs, its instance is destroyed, and the mode changes both ways")
	n.unprepare("hung")
	n.prepare("whole", "0/gpu", "d")
	if n.GPU(0).MIG {
		t.Error("MIG is still on")
	}
	n.unprepare("whole")
	n.prepare("carved", "0/3g.40gb@0", "e")
	n.await(values{"kerf_gpu_power_watts gpu=0": absent})

	n.Must(n.ClearFaults())
	n.await(values{"kerf_claim_utilization_ratio claim=carved": 0, "kerf_claim_utilization_ratio claim=lost": 0})
}

func TestPodsJoinAndLeaveAClaim(t *testing.T) {
	n := newNode(t, "L4:1")
	claim := n.prepare("joint", "0/shared", "first")
	n.write("pods/"+uidOf("first")+"/etc-hosts", "")
	n.Must(n.api.Tracker().Add(claim))
	f := &podFollower{Tracker: n.tracker, api: n.api.ResourceV1(), podsDir: filepath.Join(n.dir, "pods")}
	f.round(t.Context())
	reservedFor := func(pods ...string) {
		reserve(claim, pods...)
		n.Must(n.api.Tracker().Update(resourceapi.SchemeGroupVersion.WithResource("resourceclaims"), claim, claim.Namespace))
	}

	n.api.ClearActions()
	f.round(t.Context())
	if actions := n.api.Actions(); len(actions) > 0 {
		t.Errorf("nothing happened, yet the API server got %v", actions)
	}

	reservedFor("first", "second")
	n.write("pods/"+uidOf("second")+"/etc-hosts", "")
	f.round(t.Context())
	n.await(values{"kerf_pod_utilization_ratio pod=second": 0})

	reservedFor("second")
	n.Must(os.RemoveAll(filepath.Join(n.dir, "pods", uidOf("first"))))
	f.round(t.Context())
	n.await(values{"kerf_claim_pod_info pod=first": absent})

	t.Log("a pod is also found by its process")
	reservedFor("second", "third")
	n.run("third", "0/shared", busy(0, 7), "joint")
	n.eventually(func() error {
		if f.round(t.Context()); n.scrape()("kerf_pod_memory_used_bytes pod=third") != 7*gpu.MiB {
			return errors.New("the third pod has no memory")
		}
		return nil
	})
}

func TestCgroupLayouts(t *testing.T) {
	const pod, outer = "0a1b2c3d-1111-4222-8333-444455556666", "ffffffff-1111-4222-8333-444455556666"
	id, slice := strings.Repeat("ab", 32), strings.ReplaceAll(pod, "-", "_")
	for name, tc := range map[string]struct {
		cgroup string
		want   []string
	}{
		"v2, systemd":       {"0::/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" + slice + ".slice/cri-containerd-" + id + ".scope\n", []string{pod}},
		"v2, CRI-O":         {"0::/kubepods.slice/kubepods-pod" + slice + ".slice/crio-" + id + ".scope/container\n", []string{pod}},
		"v1, cgroupfs":      {"13:rdma:/\n12:cpu,cpuacct:/kubepods/besteffort/pod" + pod + "/" + id + "\n11:memory:/kubepods/besteffort/pod" + pod + "/" + id + "\n0::/\n", []string{pod}},
		"another namespace": {"0::/../../pod" + pod + "/" + id + "\n", []string{pod}},
		"a node in a pod":   {"0::/kubepods/pod" + outer + "/x/kubepods/pod" + pod + "/" + id + "\n", []string{outer, pod}},
		"no pod":            {"0::/system.slice/podman.service\n", nil},
	} {
		dir := t.TempDir()
		if err := errors.Join(os.MkdirAll(dir+"/proc/7", 0o755), os.WriteFile(dir+"/proc/7/cgroup", []byte(tc.cgroup), 0o644)); err != nil {
			t.Fatal(err)
		}
		if got := (&processTable{hostRoot: dir}).lookUp(7); !got.found || !cmp.Equal(got.pods, tc.want) {
			t.Errorf("%s: got %+v, want %v", name, got, tc.want)
		}
	}
}
