package assess

import (
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/plural"
)

var keptBecause = map[KeptReason]string{
	keptUnavailable:  "cordoned, not ready or without a healthy GPU",
	keptUnreadable:   "cut or shared in a way that is not modelled",
	keptControlPlane: "part of the control plane",
	keptByPod:        "running a pod with a claim, or a daemon with a GPU",
}

// assumptions are what the savings rest on, for a reader who pays and does not run the cluster.
func (a *assessment) assumptions(r *Report) (notes []string) {
	add := func(format string, args ...any) { notes = append(notes, fmt.Sprintf(format, args...)) }
	if r.Today.CostPerMonth != nil {
		add("Prices are those of your list, for %d hours a month. A freed node saves all its GPUs' price, but only once you stop paying for it.", hoursPerMonth)
	}
	add("The load is the pods that run now. No room is kept for peaks, rollouts or failed nodes.")
	add("Every pod may be restarted on another node with the same board. It keeps its CPU, memory and placement rules, and its zone if it has a volume. Data on a node's own disks is not considered.")
	if r.Use != nil {
		add("Right-sizing makes %s smaller, to cover peak memory and usual compute with %.0f%% headroom. It leaves %s unchanged. Latency at the new size is not tested.",
			count(r.Use.ResizedPods, "pod"), 100*a.Rules.Headroom, count(r.Use.KeptPods, "pod"))
	}
	if slices.ContainsFunc(a.pods, a.needsMIGMode) {
		add("Each A100 or A30 that is to be partitioned has its MIG mode switched on first, which takes a reset.")
	}
	if slices.ContainsFunc(a.pods, func(p *pod) bool { return len(p.needs) > 0 && p.needs[0].replica > 0 }) {
		add("Pods that share a GPU today may get other neighbours, up to the number that is allowed today. Their GPU memory is not checked.")
	}
	if moved := r.Best().PodsToOtherNodes; moved > 0 {
		add("%s from GPU nodes to other nodes, which have the room today.", plural.Phrase(moved, "pod without a GPU moves", "pods without GPUs move"))
	}
	if empty := a.emptyNodes(r.Best()); empty > 0 {
		add("Of the freed nodes, %s no pod with a GPU even today.", plural.Phrase(empty, "has", "have"))
	}
	for _, k := range r.Kept {
		add("Left unchanged, as %s: %s (%s).", keptBecause[k.Reason], count(len(k.Nodes), "node"), cost.FirstNames(k.Nodes))
	}
	return notes
}

func (a *assessment) needsMIGMode(p *pod) bool {
	return p.home.board.gpu.MIG == gpu.MIGFixedMode && slices.ContainsFunc(a.rightSized(p), func(n need) bool { return n.profile != "" })
}

func (a *assessment) emptyNodes(p Plan) (empty int) {
	holding := map[string]bool{}
	for _, p := range a.pods {
		holding[p.home.Name] = holding[p.home.Name] || len(p.needs) > 0
	}
	for _, name := range p.FreedNodes {
		if !holding[name] {
			empty++
		}
	}
	return empty
}

func (a *assessment) warnings(r *Report) (warnings []string) {
	about := func(nodes []*node, is func(*node) bool, format string) {
		if names := namesOf(nodes, is); len(names) > 0 {
			warnings = append(warnings, fmt.Sprintf(format, count(len(names), "node")+" ("+cost.FirstNames(names)+")"))
		}
	}
	if a.UsesDRA() {
		warnings = append(warnings, "Kerf or another DRA driver already serves some GPUs, which are left out. For Kerf's, use kerf recommend and kerf report.")
	}
	about(a.nodes, func(n *node) bool { return n.unoffered }, "The device plugin offers none of the GPUs of %s, so they are in no figure.")
	about(a.gpuNodes(), func(n *node) bool { return n.board.product == unknownProduct },
		"No label names the board of %s, so pods move only between machines that are alike. Name it with --board.")
	about(a.gpuNodes(), func(n *node) bool { return n.gpus > 1 && n.offer.mayHideReplicas() },
		"No label counts the GPUs of %s. If they are time-sliced, GPUs and money are overstated. Run gpu-feature-discovery there.")
	if a.Prices != nil {
		about(a.gpuNodes(), func(n *node) bool { return !a.priced[n.index] }, "The money leaves out %s without a price. Add the board or the node to the price list.")
	}
	if r.Waiting.Pods > 0 {
		warnings = append(warnings, fmt.Sprintf("The figures leave out %s waiting for %s, which would use some of what is freed.",
			count(r.Waiting.Pods, "pod"), count(r.Waiting.Devices, "GPU device")))
	}
	if a.History != nil {
		warnings = slices.Concat(warnings, a.History.Warnings, a.Live.Warnings)
	}
	return warnings
}
