package packing

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
)

const (
	cpuBudget     = 0.1
	memoryBudget  = 1.2
	verdictBudget = 0.01
	// largeBudgetMiB is for 1,000 nodes. For 100 the budget is what the chart requests.
	largeBudgetMiB = 750
	quotas         = 200
	// stockConfig is upstream's default but for the name that pods are routed to, and the chart's rate limit.
	stockConfig = `{apiVersion: kubescheduler.config.k8s.io/v1, kind: KubeSchedulerConfiguration,
  clientConnection: {qps: 400, burst: 800}, profiles: [{schedulerName: kerf-scheduler}]}`
)

var (
	pods      = flag.Int("pods", 100, "number of pods that each scheduler places in a benchmark")
	withStock = flag.Bool("stock", true, "compare with the stock scheduler, which takes minutes and 6 GiB")
)

// startBench leaves out the cluster's own scheduler and controllers, which would only compete for the CPU.
func startBench(b *testing.B) (*rig.Rig, map[rig.Program]rig.Installed) {
	r := rig.Start(b, cluster.Config{APIServerOnly: true})
	return r, map[rig.Program]rig.Installed{rig.Kerf: r.Installed, rig.Stock: {Config: stockConfig, Account: r.Installed.Account}}
}

func hold(b *testing.B, what string, kerf, stock, budget float64) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(kerf, "kerf-"+what)
	b.ReportMetric(stock, "stock-"+what)
	b.Logf("%s: Kerf %.1f, stock %.1f; the ratio is %.4f and may be %v", what, kerf, stock, kerf/stock, budget)
	if kerf > budget*stock {
		b.Errorf("%s is over its budget", what)
	}
}

func BenchmarkScheduler(b *testing.B) {
	for _, nodes := range []int{100, 1000} {
		b.Run(fmt.Sprint("nodes=", nodes), func(b *testing.B) {
			r, schedulers := startBench(b)
			random, boards := rand.New(rand.NewPCG(1, 1)), rig.Discover(b, eightH100s)
			r.AddNodes(b, boards, rig.Nodes(nodes)...)
			fill(b, r, random, boards, rig.Nodes(nodes))
			// No controller runs here, and without one that policy would refuse every allocation under a quota.
			_, err := r.Kubectl(b.Context(), "delete", "validatingadmissionpolicybinding", "kerf-quota-counted")
			must(b, err)
			r.AddQuotas(b, quotas)
			burst := rig.Burst("pod", rig.Mix(random, *pods))

			kerfCPU, kerfMiB := measure(b, r, schedulers[rig.Kerf], rig.Kerf, burst)
			if *withStock {
				stockCPU, stockMiB := measure(b, r, schedulers[rig.Stock], rig.Stock, burst)
				hold(b, "cpu-ms/pod", kerfCPU, stockCPU, cpuBudget)
				hold(b, "peak-MiB", kerfMiB, stockMiB, memoryBudget)
			}
			relistMiB, budgetMiB := peakOverRelist(b, r, boards), float64(largeBudgetMiB)
			if nodes == 100 {
				budgetMiB = requestedMiB(b, r)
			}
			b.ReportMetric(relistMiB, "kerf-relist-MiB")
			b.Logf("Kerf peaks at %.0f MiB, at %.0f MiB with a relist, and may at %.0f MiB", kerfMiB, relistMiB, budgetMiB)
			if max(kerfMiB, relistMiB) > budgetMiB {
				b.Error("memory is over its budget")
			}
		})
	}
}

func requestedMiB(b *testing.B, r *rig.Rig) float64 {
	deployment, err := r.Client.AppsV1().Deployments(cluster.Namespace).Get(b.Context(), cluster.SchedulerDeployment, metav1.GetOptions{})
	must(b, err)
	return float64(deployment.Spec.Template.Spec.Containers[0].Resources.Requests.Memory().Value() >> 20)
}

// peakOverRelist has a working scheduler read every slice again, and then place a
// pod on a node that it can know only from that reading or after it.
func peakOverRelist(b *testing.B, r *rig.Rig, boards rig.Boards) (peakMiB float64) {
	installed, expire := r.Installed.Expiring(b)
	scheduler := installed.Run(b, rig.Kerf)
	bindAll(b, r, rig.Burst("before", rig.Profiles))
	expire()
	node, late := rig.Nodes(1)[0], rig.Partitions("late", "1g.10gb", 1)
	node.Name, node.Labels[corev1.LabelHostname] = "late", "late"
	r.AddNodes(b, boards, node)
	late.Pod.Spec.NodeSelector = node.Labels
	bindAll(b, r, []rig.Workload{late})
	defer scheduler.Kill()
	return float64(scheduler.PeakMiB())
}

func bindAll(b *testing.B, r *rig.Rig, workloads []rig.Workload) {
	r.AddClaims(b, workloads...)
	await := r.Watch(b)
	r.AddPods(b, workloads...)
	await(len(workloads), rig.Bound)
}

// fill gives each node up to six bound pods, whose partitions are in random places.
func fill(b *testing.B, r *rig.Rig, random *rand.Rand, boards rig.Boards, nodes []*corev1.Node) {
	type resident struct {
		rig.Workload
		node, device string
	}
	var residents []resident
	for _, node := range nodes {
		var booked [gpusPerNode]uint8
		for _, profile := range rig.Mix(random, random.IntN(7)) {
			free := slices.DeleteFunc(boards.Devices(), func(d rig.Device) bool { return d.Kind != profile || booked[d.GPU]&d.Slices != 0 })
			device := free[random.IntN(len(free))]
			booked[device.GPU] |= device.Slices
			residents = append(residents, resident{rig.Partitions(fmt.Sprint("resident-", len(residents)), profile, 1), node.Name, device.Name})
		}
	}
	rig.Each(b, residents, func(ctx context.Context, p resident) error {
		return r.Allocate(ctx, p.Workload, p.node, p.device, true)
	})
	b.Logf("%d nodes hold %d partitions at the start", len(nodes), len(residents))
}

// measure has a new scheduler place a burst, and leaves the cluster as it was.
// Start-up, which lasts until one pod of each profile is bound, counts for memory only.
func measure(b *testing.B, r *rig.Rig, installed rig.Installed, program rig.Program, burst []rig.Workload) (cpuMillis, peakMiB float64) {
	scheduler := installed.Run(b, program)
	warmUp := rig.Burst("warm-up", rig.Profiles)
	bindAll(b, r, warmUp)
	startUp, start := scheduler.CPU(), time.Now()
	bindAll(b, r, burst)
	cpu, peak := scheduler.CPU()-startUp, scheduler.PeakMiB()
	b.Logf("%s: %.1f s of CPU to start, then %.2f s for %d pods, in %.1f s", program, startUp.Seconds(), cpu.Seconds(), len(burst), time.Since(start).Seconds())
	scheduler.Kill()
	r.Remove(b, rig.Names(slices.Concat(warmUp, burst))...)
	return 1000 * cpu.Seconds() / float64(len(burst)), float64(peak)
}

// BenchmarkVerdict times a claim that cannot fit, from the request that creates its pod to the news of the verdict.
func BenchmarkVerdict(b *testing.B) {
	r, schedulers := startBench(b)
	r.AddNodes(b, rig.Discover(b, "H100-80GB:4"), rig.Nodes(1)...)
	judge := func(program rig.Program, mention string) float64 {
		hopeless := rig.Partitions("hopeless", "1g.10gb", 29)
		r.AddClaims(b, hopeless)
		scheduler := schedulers[program].Run(b, program)
		await, start := r.Watch(b), time.Now()
		r.AddPods(b, hopeless)
		verdict := rig.Verdict(await(1, func(pod *corev1.Pod) bool { return rig.Verdict(pod) != "" }))
		elapsed := time.Since(start)
		b.Logf("%s: %s", program, verdict)
		if !strings.Contains(verdict, mention) {
			b.Errorf("that does not mention %q", mention)
		}
		scheduler.Kill()
		r.Remove(b, hopeless.Pod.Name)
		return 1000 * elapsed.Seconds()
	}
	stock := judge(rig.Stock, "timed out")
	hold(b, "verdict-ms", judge(rig.Kerf, "1g.10gb"), stock, verdictBudget)
}
