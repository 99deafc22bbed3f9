package packing

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	rig "github.com/kerf-gpu/kerf/e2e/schedulerrig"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

const (
	gangNodes, gangSize, gangBudget = 1000, 128, 1.0 / 20
	gangGates                       = "GenericWorkload=true,TopologyAwareWorkloadScheduling=true"
)

var (
	gangGPUs   = flag.Int64("gang-gpus", 8, "whole GPUs of each member in BenchmarkGang")
	stockTimes = flag.Int("stock-times", 40, "stop the stock scheduler in BenchmarkGang once it has used this many times Kerf's CPU")
)

// BenchmarkGang gives each scheduler the same PodGroup, which requires one of four zones. Every fourth node is partly in use.
func BenchmarkGang(b *testing.B) {
	r := rig.Start(b, cluster.Config{APIServerOnly: true, FeatureGates: []string{gangGates}, APIServerFlags: []string{"--runtime-config=scheduling.k8s.io/v1beta1=true"}})
	r.InstallChart(b, "scheduler.featureGates.GenericWorkload=true")
	boards, nodes := rig.Discover(b, eightH100s), rig.Nodes(gangNodes)
	var used []*corev1.Node
	for i, node := range nodes {
		node.Labels[corev1.LabelTopologyZone], node.Labels[gangs.CliqueLabel] = fmt.Sprint("zone-", i/250), fmt.Sprint("rack-", i/25)
		if i%4 == 0 {
			used = append(used, node)
		}
	}
	r.AddNodes(b, boards, nodes...)
	fill(b, r, rand.New(rand.NewPCG(1, 1)), boards, used)

	place := func(name string, installed rig.Installed, program rig.Program, enough time.Duration) time.Duration {
		_, err := r.Feed(b.Context(), fmt.Sprintf(`{apiVersion: scheduling.k8s.io/v1beta1, kind: PodGroup, metadata: {name: %s},
  spec: {schedulingPolicy: {gang: {minCount: %d}}, schedulingConstraints: {topology: [{key: topology.kubernetes.io/zone}]}}}`, name, gangSize), "create", "--validate=false")
		must(b, err)
		scheduler, warmUp, members := installed.Run(b, program, "--feature-gates="+gangGates), rig.Claiming("warm-up", "gpu.nvidia.com", 1), workers(name, gangSize, *gangGPUs, byPodGroup)
		bindAll(b, r, []rig.Workload{warmUp})
		r.AddClaims(b, members...)
		before, start, unbound := scheduler.CPU(), time.Now(), len(members)
		r.AddPods(b, members...)
		for unbound > 0 && scheduler.CPU()-before < enough {
			if time.Sleep(time.Second); scheduler.Exited() || time.Since(start) > 30*time.Minute {
				b.Fatalf("%s has left %d members unbound", program, unbound)
			}
			waiting, err := r.Client.CoreV1().Pods(rig.Namespace).List(b.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName="})
			must(b, err)
			unbound = len(waiting.Items)
		}
		cpu := scheduler.CPU() - before
		b.Logf("%s: %.1f s of CPU in %.1f s, with %d members left unbound", program, cpu.Seconds(), time.Since(start).Seconds(), unbound)
		scheduler.Kill()
		r.Remove(b, rig.Names(append(members, warmUp))...)
		return cpu
	}
	kerf := place("kerf", r.Installed, rig.Kerf, time.Hour)
	if *withStock {
		stock := place("stock", rig.Installed{Config: stockConfig, Account: r.Installed.Account}, rig.Stock, kerf*time.Duration(*stockTimes))
		hold(b, "cpu-s", kerf.Seconds(), stock.Seconds(), gangBudget)
	}
}
