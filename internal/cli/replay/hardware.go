package replay

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// Hardware is a list of nodes to place on. Each simulation needs its own, since
// placement's boards are not safe to share.
type Hardware struct {
	Names []string
	// Nodes are idle. Like ones are one, which placement then rates once.
	Nodes []*placement.Node

	models    []string
	hardware  []*placement.Hardware
	selectors map[want]*selector
}

// ReadHardware reads the nodes file of a trace, and leaves out nodes without GPUs.
func ReadHardware(path string) (*Hardware, error) {
	t := &Trace{}
	if err := t.readNodes(path); err != nil {
		return nil, err
	}
	return newHardware(t.models, slices.DeleteFunc(t.nodes, func(n node) bool { return n.gpus == 0 })), nil
}

// H100Node is one node with no name, CPU or memory.
func H100Node(gpus int) *Hardware {
	return newHardware([]string{migModel}, []node{{gpus: gpus}})
}

func newHardware(models []string, nodes []node) *Hardware {
	h := &Hardware{models: models, selectors: map[want]*selector{}}
	// A trace does not tell a node's GPUs apart, so one placement.Hardware stands for each model.
	for _, model := range models {
		h.hardware = append(h.hardware, &placement.Hardware{Board: newBoard(model)})
	}
	idle := map[node]*placement.Node{}
	for _, n := range nodes {
		h.Names = append(h.Names, n.name)
		if n.name = ""; idle[n] == nil {
			gpus := slices.Repeat([]placement.GPUState{h.hardware[n.model].Empty()}, n.gpus)
			idle[n] = &placement.Node{Total: n.Resources, Free: n.Resources, GPUs: gpus}
		}
		h.Nodes = append(h.Nodes, idle[n])
	}
	return h
}

// Selector matches a partition if given a profile, and otherwise so many thousandths of a GPU.
func (h *Hardware) Selector(size int, profile string) placement.Selector {
	return h.selector(want{size: size, profile: profile})
}

func (h *Hardware) selector(w want) *selector {
	if h.selectors[w] == nil {
		h.selectors[w] = newSelector(w, h.models, h.hardware)
	}
	return h.selectors[w]
}

// Profiles gives the size of each of the H100's profiles, in thousandths of a GPU.
func Profiles() map[string]int {
	sizes := map[string]int{}
	for _, profile := range h100.Profiles {
		sizes[profile.Name] = partitionSize(profile.Size)
	}
	return sizes
}

// PartitionOf says which partition a pick is, if it is one.
func PartitionOf(pick placement.Pick) (gpu.Partition, bool) {
	if pick.Device < firstPartition {
		return gpu.Partition{}, false
	}
	return h100Partitions[pick.Device-firstPartition], true
}
