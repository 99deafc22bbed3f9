package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/kerf-gpu/kerf/e2e/harness"
	"github.com/kerf-gpu/kerf/e2e/rig"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/sim"
)

const (
	sharesPerGPU = 48
	busyPercent  = 2
)

type usageBench struct {
	bench
	address string
	scraper *rig.Scraper
}

// BenchmarkUsage measures what sampling costs, and fails if a figure misses its limit.
func BenchmarkUsage(b *testing.B) {
	r := rig.New(b, fmt.Sprint("H100-80GB:", gpus))
	run := &usageBench{bench: bench{B: b, rig: r}, address: r.FreeAddress(), scraper: r.NewScraper()}
	run.ownProcTree()
	run.withAndWithout("a partition", run.claims("partitions", gpus), false)

	run.restart()
	shares := run.fill()
	run.withAndWithout("one of 384 shares", shares, true)
	run.whenFull()
	b.ReportMetric(0, "ns/op")
}

// ownProcTree replaces the node's proc by one to which processes can be added.
func (b *usageBench) ownProcTree() {
	proc := filepath.Join(b.rig.Dir, "proc")
	b.rig.Must(os.Remove(proc))
	b.rig.Must(os.Mkdir(proc, 0o755))
	b.rig.Must(os.Symlink("/proc/sys", filepath.Join(proc, "sys")))
}

func (b *usageBench) restart(flags ...string) {
	if b.kerf != nil {
		b.kerf.Kill()
	}
	b.rig.Must(uncache(b.rig.Command().Path))
	b.kerf = b.rig.Start(append(flags, "--http-address", b.address, "--https-address", b.scraper.Address)...)
	b.rig.Eventually(func() error {
		_, err := harness.Get("http://" + b.address + "/readyz")
		return err
	})
	time.Sleep(quiet)
}

// fill gives every share of every GPU a claim, a pod and a busy process. It returns perGPU claims of each GPU.
func (b *usageBench) fill() (some []*resourceapi.ResourceClaim) {
	for _, g := range b.rig.GPUs() {
		for i := range sharesPerGPU {
			pid, pod := 1000+g.Index*sharesPerGPU+i, uuid.NewUUID()
			claim := b.rig.AllocateShare(g, sharesPerGPU, pod)
			b.rig.Must(b.kerf.Prepare(b.Context(), claim))
			dir := filepath.Join(b.rig.Dir, "proc", strconv.Itoa(pid))
			b.rig.Must(os.Mkdir(dir, 0o755))
			b.rig.Must(os.WriteFile(filepath.Join(dir, "cgroup"), fmt.Appendf(nil, "0::/kubepods/pod%s/%064x\n", pod, pid), 0o644))
			b.rig.Must(b.rig.Machine.Hold(g.Index, sim.WholeGPU, sim.Process{PID: pid, Utilization: busyPercent, MemoryMiB: 1024}))
			if i < perGPU {
				some = append(some, claim)
			}
		}
	}
	return some
}

// withAndWithout samples at the shortest interval, so that samples do fall among the Prepares.
func (b *usageBench) withAndWithout(what string, claims []*resourceapi.ResourceClaim, prepared bool) {
	const on, off = "--sample-interval=200ms", "--sample-interval=0"
	times := map[string][]time.Duration{}
	unprepare := func() {
		for _, claim := range claims {
			b.rig.Must(b.kerf.Unprepare(b.Context(), claim))
		}
	}
	for _, flag := range []string{on, off, off, on, on, off, off, on} {
		b.restart(flag)
		for range 2 {
			unprepare()
			for _, claim := range claims {
				start := time.Now()
				b.rig.Must(b.kerf.Prepare(b.Context(), claim))
				times[flag] = append(times[flag], time.Since(start))
			}
		}
	}
	if !prepared {
		unprepare()
	}
	b.atMost(1.1, what+", with sampling to without", times[on], times[off])
}

// whenFull has the default interval, and counts all that the plugin does, scrapes included.
func (b *usageBench) whenFull() {
	const span, scrapeInterval = 30 * time.Second, 15 * time.Second
	b.restart()
	b.rig.Eventually(b.allAttributed)
	before, start, size := b.cpu(), time.Now(), 0
	for range span / scrapeInterval {
		time.Sleep(scrapeInterval)
		scrape, err := b.scraper.Get("/metrics")
		b.rig.Must(err)
		b.rig.Must(b.allAttributed())
		size = len(scrape)
	}
	b.report("CPU with 384 busy claims, in percent of a core", 100*(b.cpu()-before)/time.Since(start).Seconds(), 2,
		fmt.Sprintf("over %v, with scrapes of %d KiB", span, size>>10))
	b.memory()
}

func (b *usageBench) allAttributed() error {
	body, err := b.scraper.Get(report.Path)
	if err != nil {
		return err
	}
	var node report.Node
	b.rig.Must(json.Unmarshal(body, &node))
	right := 0
	for _, pod := range node.Pods {
		if got := pod.Devices[0].UtilizationPercent; got != nil && math.Abs(*got-busyPercent) < 0.1 {
			right++
		}
	}
	if right != gpus*sharesPerGPU {
		return fmt.Errorf("only %d pods are reported at %d%%", right, busyPercent)
	}
	return nil
}
