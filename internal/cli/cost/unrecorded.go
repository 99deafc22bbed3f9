package cost

import (
	"maps"
	"math"
	"slices"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// addUnrecorded adds the time in which GPUs existed and no plugin counted, so that the total is the fleet's bill.
func (sums *accumulator) addUnrecorded(inv *inventory, meters map[gpuKey]*meter) error {
	byNode := map[string]map[gpuKey]*meter{}
	for gpu, m := range meters {
		if byNode[gpu.node] == nil {
			byNode[gpu.node] = map[gpuKey]*meter{}
		}
		if m.last != nil {
			byNode[gpu.node][gpu] = m
		}
	}
	for _, node := range sets.List(sets.KeySet(byNode).Union(sets.KeySet(inv.nodes))) {
		if err := sums.addUnrecordedOf(node, inv, byNode[node]); err != nil {
			return err
		}
	}
	return nil
}

func (sums *accumulator) addUnrecordedOf(node string, inv *inventory, meters map[gpuKey]*meter) error {
	most, cuts := 0.0, sums.turningPoints(node, inv, meters)
	for i := 1; i < len(cuts); i++ {
		piece := span{cuts[i-1], cuts[i]}
		counted, missing := stock{}, stock{}
		for gpu, m := range meters {
			if kind := m.gapAt(piece.from); kind == "" || kind == Bridged {
				counted[sums.models[gpu]]++
			} else if kind == Restart {
				missing[sums.models[gpu]]++
			}
		}
		// Without the inventory, only a GPU that came back is known to have stayed.
		if listed, known := inv.at(node, piece.from); known {
			missing, most = listed.without(counted), max(most, listed.total())
		}
		for _, model := range slices.Sorted(maps.Keys(missing)) {
			if err := sums.chargeFleet(node, model, piece.from, missing[model]*piece.length().Hours()); err != nil {
				return err
			}
		}
	}
	for gpu := range meters {
		if sums.gpus.Has(gpu.uuid) {
			most--
		}
	}
	if most > 0 {
		sums.silent[node] = int(math.Round(most))
	}
	return nil
}

// turningPoints are the times between which a node's GPUs, their gaps and their price stay the same.
func (sums *accumulator) turningPoints(node string, inv *inventory, meters map[gpuKey]*meter) []time.Time {
	cuts := []time.Time{inv.window.from, inv.window.to}
	for _, m := range meters {
		for _, g := range m.gaps {
			cuts = append(cuts, g.from, g.to)
		}
	}
	for _, blank := range inv.blanks {
		cuts = append(cuts, blank.from, blank.to)
	}
	for _, c := range inv.nodes[node] {
		cuts = append(cuts, c.from)
	}
	for _, c := range sums.nodePrices[node] {
		cuts = append(cuts, c.from)
	}
	slices.SortFunc(cuts, time.Time.Compare)
	return slices.CompactFunc(cuts, time.Time.Equal)
}

// gapAt returns the kind of the gap that the moment just after t is in, or nothing.
func (m *meter) gapAt(t time.Time) GapKind {
	i := sort.Search(len(m.gaps), func(i int) bool { return m.gaps[i].to.After(t) })
	if i == len(m.gaps) || m.gaps[i].from.After(t) {
		return ""
	}
	return m.gaps[i].kind
}

// without takes counted GPUs away. One of an unknown or unlisted model still stands for one of the node's.
func (s stock) without(counted stock) stock {
	left := stock{}
	for model, gpus := range s {
		if gpus > counted[model] {
			left[model] = gpus - counted[model]
		}
	}
	part := max(0, s.total()-counted.total()) / left.total()
	for model := range left {
		left[model] *= part
	}
	return left
}

func (sums *accumulator) chargeFleet(node, model string, at time.Time, hours float64) error {
	if hours == 0 {
		return nil
	}
	price, err := sums.priceOf(node, model, at)
	if err != nil {
		return err
	}
	sums.unrecorded[node] += hours
	sums.restHours.unrecorded += hours
	if price == nil {
		sums.unpriced[nodeModel{node, model}] += hours
		return nil
	}
	sums.priced = true
	sums.restCost.unrecorded += hours * *price
	return nil
}

// addUnrecorded follows addBills. It lists the nodes with unrecorded time, and warns where the total may lack some.
func (r *Report) addUnrecorded(sums *accumulator, inv *inventory) {
	nodes := slices.Sorted(maps.Keys(sums.unrecorded))
	weights := make([]float64, len(nodes))
	for i, node := range nodes {
		weights[i] = sums.unrecorded[node]
	}
	r.Unrecorded = []Unrecorded{}
	for i, hours := range share(r.Fleet.GPUHours.Unrecorded, weights) {
		r.Unrecorded = append(r.Unrecorded, Unrecorded{nodes[i], hours})
	}
	slices.SortStableFunc(r.Unrecorded, func(a, b Unrecorded) int { return int(b.GPUHours - a.GPUHours) })
	for _, gpus := range sums.silent {
		r.Fleet.GPUs += gpus
	}
	if len(sums.silent) > 0 {
		r.warn("GPUs of %s gave no sample, so all their time is unrecorded. Check that the plugin runs there, and is scraped.",
			FirstNames(slices.Sorted(maps.Keys(sums.silent))))
	}
	for _, blank := range inv.unknown() {
		r.warn("Prometheus has no %s from %s to %s, so a node that gave no sample then is not in the total. Have it scrape Kerf's controller.",
			nodeGPUs, blank.from.Format(time.RFC3339), blank.to.Format(time.RFC3339))
	}
}
