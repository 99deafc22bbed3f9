package status

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	// NoIndex is the index of a GPU that the driver does not list.
	NoIndex = -1

	unreadableReason = "GPUUnreadable"
	unknownProduct   = "unknown"
)

// unreadable makes GPUs of a plugin's notices about those that it cannot describe, as
// when one was hung or lost before the plugin started. They are in no slice.
//
// A GPU may have two notices: one by NVML's index, and one by its address on the bus.
func (b builder) unreadable(node string, described []GPUSummary) []GPUSummary {
	var listed, onBus []GPUSummary
	for _, notice := range b.Reported[node].Notices {
		if notice.Reason != unreadableReason {
			continue
		}
		g := GPUSummary{Index: NoIndex, Product: unknownProduct, Unreadable: true, Holders: []Holder{}, Health: Faulty, Taints: []string{}, Problems: []string{notice.Message}}
		var address string
		if _, err := fmt.Sscanf(notice.Message, "the GPU at %s is", &address); err == nil {
			b.addHolders(&g, node, (&gpu.GPU{PCIBusID: address}).Name())
			onBus = append(onBus, g)
			continue
		}
		if _, err := fmt.Sscanf(notice.Message, "GPU %d:", &g.Index); err == nil {
			_, g.Problems[0], _ = strings.Cut(notice.Message, ": ")
		}
		sameIndex := func(other GPUSummary) bool { return other.Index == g.Index && g.Index != NoIndex }
		if !slices.ContainsFunc(listed, sameIndex) && !slices.ContainsFunc(described, sameIndex) {
			listed = append(listed, g)
		}
	}
	// Both lists are in the order of the bus, but can be paired only if neither lacks a GPU.
	switch {
	case len(listed) > len(onBus):
		return listed
	case len(listed) == len(onBus):
		for i, g := range listed {
			onBus[i].Index, onBus[i].Problems = g.Index, append(g.Problems, onBus[i].Problems...)
		}
	}
	return onBus
}

// addHolders goes by the devices' names, which all begin with their GPU's.
func (b builder) addHolders(g *GPUSummary, node, name string) {
	for _, held := range b.Snapshot.Holders(node) {
		if strings.HasPrefix(held.Device+"-", name+"-") {
			g.addUnpublishedHolder(Holder{Namespace: held.Claim.Namespace, Claim: held.Claim.Name, Pods: snapshot.PodNames(held.Claim), Device: held.Device}, name)
		}
	}
}
