package cli

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/e2e/prometheus"
	gpuhistory "github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
)

func afterHours(hours float64) time.Time {
	return exampleStart.Add(time.Duration(hours * float64(time.Hour)))
}

// deployed is a Deployment's pod. Its name is the Deployment's, and two more words.
func deployed(name string, from, to float64, use func(time.Time) (float64, float64)) prometheus.Pod {
	owner, _, _ := strings.Cut(name, "-")
	return prometheus.Pod{Namespace: "ml", Name: name, From: afterHours(from), To: afterHours(to), Use: use, OwnerKind: "Deployment", OwnerName: owner}
}

// once is steady, but for one scrape.
func once(hour float64, memoryThen, busyThen, memory, busy float64) func(time.Time) (float64, float64) {
	return func(at time.Time) (float64, float64) {
		if at.Equal(afterHours(hour)) {
			return memoryThen, busyThen
		}
		return memory, busy
	}
}

// exporterHistory is 10 hours of a cluster without Kerf.
func exporterHistory() prometheus.DCGM {
	h, steady := prometheus.DCGM{Start: afterHours(0), End: afterHours(10), Interval: 3 * time.Minute}, prometheus.Steady
	add := func(profile string, mebibytes float64, pods ...prometheus.Pod) {
		h.Devices = append(h.Devices, prometheus.Device{Node: "node-a", Index: len(h.Devices), Model: "NVIDIA A100-SXM4-40GB", MemoryMiB: mebibytes, Profile: profile, Pods: pods})
	}
	const a100, int32Blank = 40326, 0x7ffffff0
	// One scrape of a replica that has ended has the peak.
	add("", a100, deployed("embed-6d4f-aaaaa", 0, 4, once(2.25, 7000, 1, 3000, 0.1)), deployed("embed-7c9b-bbbbb", 5, 11, steady(3000, 0.1)))
	add("", a100, deployed("embed-7c9b-ccccc", 0, 11, steady(2000, 0.05)))
	add("", a100, deployed("blank-6d4f-aaaaa", 0, 11, once(3, int32Blank, int32Blank, 3000, 0.1)))
	add("", a100, deployed("train-6d4f-aaaaa", 0, 11, steady(3000, 0.99)))
	add("", a100, deployed("chat-6d4f-aaaaa", 0, 11, steady(36500, 0.1)))
	add("", a100, deployed("new-6d4f-aaaaa", 9, 11, steady(3000, 0.1)))
	add("", a100, deployed("sliced-6d4f-aaaaa", 0, 11, steady(1000, 0.1)), deployed("sliced-6d4f-bbbbb", 0, 11, steady(1000, 0.1)))
	add("", a100, deployed("pair-6d4f-aaaaa", 0, 11, steady(1000, 0.1)))
	add("", a100, deployed("pair-6d4f-aaaaa", 0, 11, steady(1000, 0.1)))
	// Half of three sevenths, with headroom, needs two.
	add("3g.20gb", 19968, deployed("rank-6d4f-aaaaa", 0, 11, steady(3000, 0.5)))
	add("1g.5gb", 4864, deployed("tight-6d4f-aaaaa", 0, 11, once(7, 4800, 0.2, 3000, 0.2)))
	add("", a100)
	return h
}

func verdictsOf(r recommend.Report) map[string]string {
	verdicts := map[string]string{}
	for _, w := range r.Workloads {
		verdict := string(w.Outcome)
		if w.Size != nil {
			verdict += " " + w.Size.String()
		}
		verdicts[w.Kind+"/"+w.Name] = fmt.Sprintf("%d MiB, %s", w.PeakMemoryMiB, verdict)
	}
	return verdicts
}

func TestRecommendFromTheExportersHistory(t *testing.T) {
	// Each way of scraping is a cluster of its own, told by a label. Without that label, they are duplicates.
	plain, honored, old := exporterHistory(), exporterHistory(), exporterHistory()
	plain.Replica, honored.Replica, old.Replica, honored.HonorLabels, old.OldLabels = "plain", "honored", "old", true, true
	// Kerf's dcgmNames give an idle GPU the plugin's pod.
	imitation := fmt.Sprintf(`DCGM_FI_DEV_FB_USED{UUID="GPU-node-a-11",hostname="node-a",Hostname="node-a",namespace="kerf",pod="kerf-plugin-x"} 0 %d`+"\n", afterHours(5).Unix())
	server, err := prometheus.Backfill(t.Context(), bytes.Replace(prometheus.OpenMetrics(plain, honored, old), []byte("# EOF"), []byte(imitation+"# EOF"), 1), t.TempDir())
	must(t, err)
	defer server.Close()
	run := func(args ...string) result {
		return kerfOn(t, os.DevNull, slices.Concat([]string{"recommend", "--prometheus", server.URL, "--window=10h", "--end=2026-03-02 10:00", "--min-history=6h"}, args)...)
	}

	want := map[string]string{
		"Deployment/embed":  "7000 MiB, smaller 1g.10gb",
		"Deployment/blank":  "3000 MiB, smaller 1g.5gb",
		"Deployment/rank":   "3000 MiB, smaller 2g.10gb",
		"Deployment/tight":  "4800 MiB, larger 1g.10gb",
		"Deployment/train":  "3000 MiB, keep",
		"Deployment/chat":   "36500 MiB, fillsMemory",
		"Deployment/new":    "3000 MiB, tooLittleHistory",
		"Deployment/sliced": "2000 MiB, notJudged",
		"Deployment/pair":   "1000 MiB, notJudged",
	}
	for _, args := range [][]string{{"--prometheus-label=prometheus_replica=plain"}, {"--prometheus-label=prometheus_replica=honored"}, {"--prometheus-label=prometheus_replica=old"}, nil} {
		report := decode[recommend.Report](t, run(append(args, "-o=json")...).expect(t, 0))
		if diff := cmp.Diff(want, verdictsOf(report)); diff != "" {
			t.Fatalf("%s (-want +got):\n%s", args, diff)
		}
		// Its pods ran for 19 hours, and a 1g.10gb is a seventh of the compute and a quarter of the memory.
		if embed, want := report.Workloads[1], 19*(1-(1.0/7+1.0/4)/2); embed.Name != "embed" || embed.Pods != 3 || embed.WasteGPUHours < want-0.1 || embed.WasteGPUHours > want+0.1 {
			t.Errorf("%s: got %+v, want embed with a waste of %.2f", args, embed, want)
		}
	}
	run().expect(t, 0, "it ran for 1h1m of the window, and needs 4h59m more", "kerf measure", "time-sliced", "No cluster is configured", "Install Kerf first")
	run("deploy/embed", "--allow-sharing", "--headroom=50%").expect(t, 0, "1 workload held", "11Gi, 15% share")
	run("-A", "-n=other").expect(t, 0, "9 workloads held", "2 × whole GPU", "0.5 GPU, time-sliced")
	run("--window=7d").expect(t, 0, "2026-03-02 00:00 to 2026-03-02 10:00", "Only these 10h of the window of 7d")
	run("absent").expect(t, 1, `no workload "absent"`)
	run("-n=other").expect(t, 0, "No workload held a GPU")
	run("--headroom=0.2").expect(t, 2, "write 20% or 0.2%")
	run("--end=2026-02-01").expect(t, 1, "has no samples")

	t.Run("GPUs", func(t *testing.T) {
		address, err := prom.ParseAddress(server.URL)
		must(t, err)
		endpoint, err := address.Connect("Prometheus", "", nil)
		must(t, err)
		h, err := gpuhistory.Read(t.Context(), gpuhistory.Request{Prometheus: endpoint, Start: afterHours(0), End: afterHours(10)})
		must(t, err)
		got := map[string]string{}
		for _, g := range h.GPUs {
			got[g.UUID] = fmt.Sprintf("%s %s, held %.0f h, busy %.2f", g.Node, g.Board.Model.Name, g.HeldGPUHours, g.MeanCompute)
		}
		for index, want := range map[int]string{0: "held 9 h, busy 0.09", 2: "held 10 h, busy 0.10", 6: "held 10 h, busy 0.20", 9: "held 5 h, busy 0.21", 11: "held 0 h, busy 0.00"} {
			if got := got[plain.Devices[index].UUID()]; got != "node-a A100-40GB, "+want {
				t.Errorf("GPU %d: got %q, want %q", index, got, want)
			}
		}
	})
}
