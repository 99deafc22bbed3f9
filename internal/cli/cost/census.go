package cost

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// labellingTime is how long a new node may take to get the labels by which OpenCost counts its GPUs.
const labellingTime = 15 * time.Minute

// leastGPUPrice, for an hour, is below any real one, and above what OpenCost makes of a node that it prices as one CPU.
const leastGPUPrice = 0.01

// gpuCount is OpenCost's node_gpu_count over one step.
type gpuCount struct{ mean, most float64 }

// census compares OpenCost's count of each node's GPUs with Kerf's. OpenCost divides
// a node's price among the CPUs, memory and GPUs that it sees (GetNodeCost in its
// costmodel.go), so the price of a GPU that it misses is in those of CPU and memory.
type census struct {
	// missed is for how many seconds it saw too few of a node's GPUs.
	missed map[string]float64
	// inflated nodes have more GPUs by its count. Kerf saw the seen, and it counted the compared.
	inflated, seen, compared sets.Set[string]
	// underpriced nodes have GPUs that it counts, at under leastGPUPrice.
	underpriced sets.Set[string]
}

func newCensus() census {
	return census{map[string]float64{}, sets.New[string](), sets.New[string](), sets.New[string](), sets.New[string]()}
}

// addStep must come before the meters are drained.
func (c census) addStep(counts map[string]gpuCount, meters map[gpuKey]*meter) {
	active := map[string][]*meter{}
	for gpu, m := range meters {
		if m.risen.age() > 0 {
			active[gpu.node] = append(active[gpu.node], m)
		}
	}
	for node, all := range active {
		c.seen.Insert(node)
		count, ok := counts[node]
		if !ok {
			continue
		}
		c.compared.Insert(node)
		// A GPU that was replaced in the step is not in the latest scrape.
		latest := slices.MaxFunc(all, func(a, b *meter) int { return a.last.time.Compare(b.last.time) }).last.time
		gpus, seconds := 0.0, 0.0
		for _, m := range all {
			if seconds = max(seconds, m.risen.age()); latest.Sub(m.last.time) < time.Minute {
				gpus++
			}
		}
		if count.most > gpus {
			c.inflated.Insert(node)
		}
		if count.most < gpus {
			c.missed[node] += seconds
		} else {
			c.missed[node] += seconds * max(0, 1-count.mean/gpus)
		}
	}
}

// checkOpenCost refuses OpenCost's figures if it missed GPUs, and warns where its count is in doubt.
func (r *Report) checkOpenCost(c census, withHosts bool) error {
	tolerated := min(labellingTime, r.End.Sub(r.Start)/2).Seconds()
	missed := slices.DeleteFunc(slices.Sorted(maps.Keys(c.missed)), func(node string) bool { return c.missed[node] <= tolerated })
	if len(missed) > 0 {
		effect, instead := "its GPU prices are wrong", "give --prices"
		if withHosts {
			effect, instead = "its CPU and memory costs may hold the GPUs' price", "give --prices and no --opencost"
		}
		return fmt.Errorf("OpenCost counts fewer GPUs than Kerf on %s, so %s; label each GPU node nvidia.com/gpu.count=NUMBER and nvidia.com/gpu.replicas=1, "+
			"as GPU Feature Discovery does (with custom prices, also set OpenCost's gpuLabel to a label of those nodes), and for the time until then %s", FirstNames(missed), effect, instead)
	}
	if !withHosts && r.PriceSource != FromOpenCost {
		return nil
	}
	if underpriced := c.underpriced.Intersection(c.seen); len(underpriced) > 0 {
		return fmt.Errorf("OpenCost prices a GPU at under %v an hour on %s; with custom prices, set its gpuLabel to a label of those nodes, and for the time until then give --prices and no --opencost",
			leastGPUPrice, FirstNames(sets.List(underpriced)))
	}
	if len(c.inflated) > 0 {
		r.warn("OpenCost counts more GPUs than Kerf on %s, so its price for one may be too low. Check the label nvidia.com/gpu.count there.", FirstNames(sets.List(c.inflated)))
	}
	if unchecked := c.seen.Difference(c.compared); len(unchecked) > 0 {
		r.warn("Prometheus has no node_gpu_count for %s. If OpenCost sees no GPUs there, their price is in its CPU and memory costs. Have Prometheus scrape OpenCost.",
			FirstNames(sets.List(unchecked)))
	}
	return nil
}
