// Command kerf-scheduler is kube-scheduler with a plugin that packs GPUs.
package main

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"
	_ "k8s.io/component-base/metrics/prometheus/clientgo"
	_ "k8s.io/component-base/metrics/prometheus/version"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"github.com/kerf-gpu/kerf/cmd/kerf-scheduler/internal/packing"
	"github.com/kerf-gpu/kerf/internal/incluster"
)

// gcPercent suits a heap that is nearly all long-lived caches.
const gcPercent = 30

func main() {
	incluster.SetGCPercent(gcPercent)
	command := app.NewSchedulerCommand(
		app.WithPlugin(packing.Name, packing.New),
		app.WithPlugin(packing.PreemptionName, packing.NewPreemption),
		app.WithPlugin(packing.MovesName, packing.NewMoves),
	)
	command.Use = "kerf-scheduler"
	os.Exit(cli.Run(command))
}
