package placement

// outlook is what a mix means for one board.
type outlook struct {
	// kinds have odds that add up to 1.
	kinds []kind
	// gangs are the shapes of several whole GPUs.
	gangs []demand
	// scarcity is 1 for a board that is wanted in proportion to its numbers.
	scarcity float64
	// leftover[r] is what is likely to stay unused of a shared GPU with r free.
	leftover [Whole + 1]float64
	layouts  map[*layout]float64
}

// kind is a selector of the mix that the board can serve.
type kind struct {
	offer Offer
	size  int
	odds  float64
}

const (
	// maxScarcity keeps the price of a rare board below that of real waste.
	maxScarcity = 2
	// arrivals is how many requests a shared GPU gets to choose from.
	arrivals = 32
)

func newOutlook(card *Hardware, demands []demand) *outlook {
	o := &outlook{layouts: map[*layout]float64{}}
	index, total := map[Selector]int{}, 0.0
	for _, d := range demands {
		size := sizeOn(card, d.Selector)
		if size == 0 {
			continue
		}
		if _, known := index[d.Selector]; !known {
			index[d.Selector] = len(o.kinds)
			o.kinds = append(o.kinds, kind{offer: d.Selector.Offer(card), size: size})
		}
		o.kinds[index[d.Selector]].odds += d.weight
		total += d.weight
		o.scarcity = min(maxScarcity, o.scarcity+d.share/d.supply)
		if d.Count > 1 && size == Whole {
			o.gangs = append(o.gangs, d)
		}
	}
	for i := range o.kinds {
		o.kinds[i].odds /= total
	}
	o.foreseeShares(card.Board)
	return o
}

// foreseeShares lets shares arrive one by one, each taken only if it helps.
func (o *outlook) foreseeShares(b *Board) {
	for free := range o.leftover {
		o.leftover[free] = float64(free) / Whole
	}
	for range arrivals {
		before := o.leftover
		for _, k := range o.kinds {
			if k.offer.Devices&b.shareable == 0 {
				continue
			}
			for free := k.size; free <= Whole; free++ {
				if gain := before[free] - before[free-k.size]; gain > 0 {
					o.leftover[free] -= k.odds * gain
				}
			}
		}
	}
}

// cost is the GPU's waste, and a price for what is held of it.
func (o *outlook) cost(g GPUState, free int) float64 {
	return o.waste(g, free) + scarceWeight*o.scarcity*float64(Whole-free)/Whole
}

// waste is what the mix is likely to leave unused of a GPU.
func (o *outlook) waste(g GPUState, free int) float64 {
	switch {
	case g.Held() == 0 || free == 0:
		return 0
	case g.Held()&g.Board.shareable != 0:
		return o.leftover[free]
	}
	waste, known := o.layouts[g.layout]
	if !known {
		waste = openGPU + float64(free)/Whole
		for _, k := range o.kinds {
			waste -= k.odds * float64(free-filled(g, k.offer).Free()) / Whole
		}
		o.layouts[g.layout] = waste
	}
	return waste
}

// filled gives out the offered devices until none is left.
func filled(g GPUState, offer Offer) GPUState {
	for device := range (offer.Devices &^ g.Board.shareable).All() {
		if g.layout.open.Has(device) {
			g = g.With(device, Amounts{})
		}
	}
	return g
}

// together is how many of a node's empty GPUs each gang could take, weighted by
// its share of the demand.
func (o *outlook) together(free Resources, empty int) float64 {
	var gpus float64
	for i := range o.gangs {
		if gang := &o.gangs[i]; gang.Count <= empty && free.Covers(gang.Resources) {
			gpus += gang.share * float64(empty-empty%gang.Count)
		}
	}
	return gpus
}
