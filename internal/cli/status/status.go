// Package status does the work of kerf status: it says how each GPU of a cluster is
// partitioned or shared, who holds it, and how much is busy, free, stranded and
// unavailable. Read asks the cluster, and Build computes the answer from that alone.
package status

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Overview is a cluster's GPUs at one moment.
type Overview struct {
	Totals Totals `json:"totals"`
	// Products has the same totals for each kind of GPU.
	Products []Product `json:"products"`
	Nodes    []Node    `json:"nodes"`
	// Quotas are all of the cluster's, whichever nodes are shown. It is absent if they could not be read.
	Quotas []Quota `json:"quotas,omitzero"`
	// Warnings say what could not be learnt.
	Warnings []string `json:"warnings"`
}

// Totals are in GPUs. Allocated, free, stranded and unavailable add up to all of them.
type Totals struct {
	GPUs      int     `json:"gpus"`
	Allocated float64 `json:"allocatedGPUs"`
	// Free is what new claims could get now.
	Free float64 `json:"freeGPUs"`
	// Stranded is lost to the way in which the GPUs are cut.
	Stranded float64 `json:"strandedGPUs"`
	// Unavailable is kept from new claims by a node's state, a taint or a policy.
	Unavailable float64 `json:"unavailableGPUs"`
	// Busy is absent if no GPU was measured.
	Busy *float64 `json:"busyGPUs,omitempty"`
	// Unmeasured counts the GPUs that have holders, and are missing from Busy.
	Unmeasured int `json:"unmeasuredGPUs"`
	// Empty counts those that are on offer, with no holder and no foreign partition.
	Empty     int `json:"emptyGPUs"`
	Unhealthy int `json:"unhealthyGPUs"`
}

// Product is one kind of GPU.
type Product struct {
	Name string `json:"name"`
	Totals
}

// Node is one node's GPUs, by index.
type Node struct {
	Name     string `json:"name"`
	Cordoned bool   `json:"cordoned"`
	// Obstacles say why it takes no new GPU pod.
	Obstacles []string `json:"obstacles,omitempty"`
	// Notices are what its plugin says of a trouble that is no GPU's problem.
	Notices []string     `json:"notices,omitempty"`
	Totals  Totals       `json:"totals"`
	GPUs    []GPUSummary `json:"gpus"`
}

// Health is a GPU's state.
type Health string

// The states.
const (
	Healthy Health = "healthy"
	Faulty  Health = "faulty"
	// Unknown is that of a GPU whose node is gone or not ready, or whose plugin is down or not ready.
	Unknown Health = "unknown"
)

// GPUSummary is one GPU's row.
type GPUSummary struct {
	Index   int    `json:"index"`
	UUID    string `json:"uuid"`
	Product string `json:"product"`
	// Offered is false for a GPU that its node knows and does not publish.
	Offered bool `json:"offered"`
	// Unreadable marks one that its plugin cannot describe. It has no UUID, and may have NoIndex.
	Unreadable bool `json:"unreadable,omitempty"`
	// WithheldBy names the GPUPolicy that offers the GPU to no new claim.
	WithheldBy string `json:"withheldBy,omitempty"`
	// Drained says that kerf drain has taken the GPU out.
	Drained bool `json:"drained,omitempty"`
	// MemorySlices is 0 for a GPU that offers no partitions.
	MemorySlices int `json:"memorySlices"`
	// Form is absent while the GPU has no holder.
	Form        gpu.Form `json:"form,omitempty"`
	Holders     []Holder `json:"holders"`
	Allocated   float64  `json:"allocatedRatio"`
	Free        float64  `json:"freeRatio"`
	Stranded    float64  `json:"strandedRatio"`
	Unavailable float64  `json:"unavailableRatio"`
	Utilization *float64 `json:"utilizationRatio,omitempty"`
	// StrandedSlices are the unheld memory slices that no device can reach.
	StrandedSlices []int `json:"strandedSlices"`
	// UnavailableSlices are the other unheld ones that no claim can get.
	UnavailableSlices []int `json:"unavailableSlices,omitempty"`
	// Foreign are the partitions that Kerf did not make. Claims get them only as they are.
	Foreign []Partition `json:"foreignPartitions,omitempty"`
	// Unusable are those of them with no compute instance that is on offer.
	Unusable []Partition `json:"unusablePartitions,omitempty"`
	// Displaced says that foreign partitions lie in the way of all its withdrawn devices.
	Displaced bool   `json:"-"`
	Health    Health `json:"health"`
	// Taints are KEY or KEY=VALUE, of any of its devices.
	Taints []string `json:"taints"`
	// Problems are in the plugin's words.
	Problems []string `json:"problems"`
}

// Number is the GPU's index for display.
func (g GPUSummary) Number() string {
	if g.Index == NoIndex {
		return "?"
	}
	return strconv.Itoa(g.Index)
}

// Holder is a claim with one of its devices.
type Holder struct {
	Namespace string   `json:"namespace"`
	Claim     string   `json:"claim"`
	Pods      []string `json:"pods"`
	Device    string   `json:"device"`
	Allocated float64  `json:"allocatedRatio"`
	*Partition
}

// Partition is a holder's place among the memory slices.
type Partition struct {
	Profile string `json:"profile"`
	Start   int    `json:"placementStart"`
	Size    int    `json:"placementSize"`
}

// covers is always true for nil, which stands for a device that takes the whole GPU.
func (p *Partition) covers(slice int) bool {
	return p == nil || p.Start <= slice && slice < p.Start+p.Size
}

// ShortName is that of the holder's only pod, or else of its claim.
func (h Holder) ShortName() string {
	if len(h.Pods) == 1 {
		return h.Pods[0]
	}
	return h.Claim
}

// Name is ShortName with the namespace.
func (h Holder) Name() string { return h.Namespace + "/" + h.ShortName() }

// HolderNames names each holder once, however many of the GPU's devices it has.
func (g GPUSummary) HolderNames() (names []string) {
	for _, holder := range g.Holders {
		if !slices.Contains(names, holder.Name()) {
			names = append(names, holder.Name())
		}
	}
	return names
}

// Model shortens a product's name for a table.
func Model(product string) string { return strings.TrimPrefix(product, "NVIDIA ") }

func (o *Overview) sum() {
	var all []GPUSummary
	byProduct := map[string][]GPUSummary{}
	for i := range o.Nodes {
		node := &o.Nodes[i]
		node.Totals, all = totalsOf(node.GPUs), append(all, node.GPUs...)
		for _, g := range node.GPUs {
			byProduct[g.Product] = append(byProduct[g.Product], g)
		}
	}
	o.Totals, o.Products = totalsOf(all), []Product{}
	for _, name := range slices.Sorted(maps.Keys(byProduct)) {
		o.Products = append(o.Products, Product{name, totalsOf(byProduct[name])})
	}
}

func totalsOf(gpus []GPUSummary) Totals {
	t := Totals{GPUs: len(gpus)}
	busy := 0.0
	for _, g := range gpus {
		t.Allocated += g.Allocated
		t.Stranded += g.Stranded
		t.Unavailable += g.Unavailable
		t.Free += g.Free
		if g.Utilization != nil {
			busy, t.Busy = busy+*g.Utilization, &busy
		} else if len(g.Holders) > 0 {
			t.Unmeasured++
		}
		if len(g.Holders) == 0 && len(g.Foreign) == 0 && g.Free > 0 && g.Unavailable == 0 {
			t.Empty++
		}
		if g.Health != Healthy {
			t.Unhealthy++
		}
	}
	busy, t.Allocated, t.Stranded = round(busy), round(t.Allocated), round(t.Stranded)
	t.Free, t.Unavailable = round(t.Free), round(t.Unavailable)
	return t
}

// round drops the noise of adding sevenths.
func round(x float64) float64 { return math.Round(x*1e6) / 1e6 }
