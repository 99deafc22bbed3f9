package status

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/nodeusage"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// Sources are what an overview is made of.
type Sources struct {
	Snapshot *snapshot.Snapshot
	Fleet    *fleet.Fleet
	// Nodes is nil if they could not be read.
	Nodes map[string]*corev1.Node
	// Reported is the status of each node's GPUNode.
	Reported map[string]v1alpha1.GPUNodeStatus
	// Plans are from the same GPUNodes.
	Plans map[string][]v1alpha1.GPUPlan
	Usage nodeusage.Usage
	// Quotas is nil if they could not be read.
	Quotas []Quota
	// Warnings say what could not be read.
	Warnings []string
}

type builder struct {
	Sources
	boards map[*placement.Board]*board
}

// Build makes the overview.
func Build(sources Sources) *Overview {
	b := builder{sources, map[*placement.Board]*board{}}
	o := &Overview{Nodes: []Node{}, Quotas: b.Quotas, Warnings: append([]string{}, b.Warnings...)}
	published := b.Snapshot.Nodes()
	names := slices.AppendSeq(slices.Clone(published), maps.Keys(b.Reported))
	slices.Sort(names)
	var unreadable, bare []string
	for _, name := range slices.Compact(names) {
		machine := b.Fleet.Machine(name)
		if machine.Unreadable != "" || machine.Incomplete {
			unreadable = append(unreadable, fmt.Sprintf("%s (%s)", name, cmp.Or(machine.Unreadable, "its pool is being written")))
		} else if node := b.node(name, machine); len(node.GPUs) > 0 {
			o.Nodes = append(o.Nodes, node)
		} else if len(node.Notices) > 0 {
			bare = append(bare, name+": "+node.Notices[0])
		}
	}
	if len(bare) > 0 {
		o.Warnings = append(o.Warnings, fmt.Sprintf("the plugin finds no GPU on %s, such as %s", plural.Count(len(bare), "node"), bare[0]))
	}
	if len(unreadable) > 0 {
		o.Warnings = append(o.Warnings, fmt.Sprintf("the slices of %d of %d nodes cannot be read and are left out, such as %s; if that lasts, run kerf doctor",
			len(unreadable), len(published), unreadable[0]))
	}
	o.sum()
	return o
}

func (b builder) node(name string, machine *fleet.Machine) Node {
	object := b.Nodes[name]
	node := Node{Name: name, Cordoned: object != nil && object.Spec.Unschedulable}
	for index := range machine.GPUs() {
		node.GPUs = append(node.GPUs, b.published(name, machine, index))
	}
	for _, reported := range b.Reported[name].GPUs {
		i := slices.IndexFunc(node.GPUs, func(g GPUSummary) bool { return g.UUID == reported.UUID })
		if i < 0 {
			i, node.GPUs = len(node.GPUs), append(node.GPUs, unpublished(reported))
		}
		node.GPUs[i].Problems = append(node.GPUs[i].Problems, reported.Problems...)
		var devices []device
		if i < len(machine.GPUs()) {
			devices = b.boards[machine.GPUs()[i].Board].devices
		}
		node.GPUs[i].Drained = reported.Drained
		node.GPUs[i].addForeign(reported, devices)
	}
	node.GPUs = append(node.GPUs, b.unreadable(name, node.GPUs)...)
	node.Notices = noticesOf(b.Reported[name], node.GPUs)
	outage := b.outage(name)
	if node.Obstacles = schedulingObstacles(object); outage != "" {
		node.Obstacles = slices.Insert(node.Obstacles, 0, outage)
	}
	for i := range node.GPUs {
		g := &node.GPUs[i]
		for _, measured := range b.Usage.Nodes[name].GPUs {
			if measured.UUID == g.UUID && g.UUID != "" {
				g.Utilization = measured.UtilizationRatio
			}
		}
		for _, plan := range b.Plans[name] {
			if plan.UUID == g.UUID && plan.Withheld {
				g.WithheldBy, g.Unusable = plan.Policy, nil
			}
		}
		if g.Drained {
			g.Unusable = nil
		}
		if outage != "" && g.Health == Healthy {
			g.Health = Unknown
		}
		if len(node.Obstacles) > 0 || g.WithheldBy != "" || g.Drained || !g.Offered {
			g.markRestUnavailable()
		}
	}
	slices.SortStableFunc(node.GPUs, func(a, b GPUSummary) int { return cmp.Compare(a.Index, b.Index) })
	return node
}

func (b builder) published(node string, machine *fleet.Machine, index int) GPUSummary {
	state, attributes := machine.GPUs()[index], machine.Device(index, 0).Attributes
	board := b.boards[state.Board]
	if board == nil {
		board = boardOf(machine, index)
		b.boards[state.Board] = board
	}
	g := GPUSummary{
		Index: intValue(attributes["index"]), UUID: cmp.Or(stringValue(attributes["parentUUID"]), stringValue(attributes["uuid"])), Product: stringValue(attributes["productName"]),
		Offered: true, MemorySlices: board.memorySlices,
		Holders: []Holder{}, Health: Healthy, Taints: board.taints, Problems: []string{},
	}
	if _, published := attributes["index"]; !published {
		g.Index = index
	}
	if board.faulty {
		g.Health = Faulty
	}
	for _, held := range b.Snapshot.Holders(node) {
		i := slices.Index(machine.DeviceNames(index), held.Device)
		if i < 0 || board.devices[i].form == gpu.Monitor {
			continue
		}
		d := board.devices[i]
		fraction := d.FractionOf(&held.DeviceRequestAllocationResult)
		g.Form, g.Allocated = d.form, min(1, g.Allocated+fraction)
		g.Holders = append(g.Holders, Holder{
			Namespace: held.Claim.Namespace, Claim: held.Claim.Name, Pods: snapshot.PodNames(held.Claim), Device: held.Device, Allocated: round(fraction), Partition: d.partition,
		})
	}
	slices.SortStableFunc(g.Holders, func(a, b Holder) int { return cmp.Compare(a.start(), b.start()) })
	board.divide(&g, state)
	g.Allocated = round(g.Allocated)
	return g
}

// markRestUnavailable makes all that is not allocated unavailable.
func (g *GPUSummary) markRestUnavailable() {
	g.Free, g.Stranded, g.Unavailable = 0, 0, round(1-g.Allocated)
	g.StrandedSlices, g.UnavailableSlices = []int{}, nil
	for slice := range g.MemorySlices {
		if !slices.ContainsFunc(g.Holders, func(h Holder) bool { return h.covers(slice) }) {
			g.UnavailableSlices = append(g.UnavailableSlices, slice)
		}
	}
}

// unpublished is a GPU that a policy withholds or, on a cluster with limited forms, one in trouble.
func unpublished(reported v1alpha1.GPUStatus) GPUSummary {
	g := GPUSummary{
		Index: intValue(reported.Attributes["index"]), UUID: reported.UUID, Product: reported.ProductName(),
		Holders: []Holder{}, Health: Healthy, Taints: []string{}, Problems: []string{},
	}
	if len(reported.Problems) > 0 {
		g.Health = Faulty
	}
	for _, held := range reported.Holders {
		if !held.AdminAccess {
			g.addUnpublishedHolder(Holder{Namespace: held.Namespace, Claim: held.Name, Pods: []string{}, Device: held.Device}, reported.Name)
		}
	}
	return g
}

// addUnpublishedHolder is for a device that is in no slice. Its size is known only if it is the whole GPU.
func (g *GPUSummary) addUnpublishedHolder(holder Holder, gpuName string) {
	if holder.Device == gpuName {
		holder.Allocated, g.Allocated, g.Form = 1, 1, gpu.Whole
	}
	g.Holders = append(g.Holders, holder)
}

func (h Holder) start() int {
	if h.Partition == nil {
		return -1
	}
	return h.Start
}
