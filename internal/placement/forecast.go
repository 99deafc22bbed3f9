package placement

// forecast says how much of a GPU of one board the requests of a mix are likely to leave unused.
type forecast struct {
	// kinds are the requests that may come to this board. Their odds add up to 1.
	kinds []kind
	// multiGPU are the demands for several whole GPUs.
	multiGPU []demand
	// scarcity is 1 for a board that is wanted in proportion to its numbers.
	scarcity float64
	// leftover[r] is what is likely to stay unused of a shared GPU with r free.
	leftover [Whole + 1]float64
	// layouts caches the waste of partitioned GPUs.
	layouts map[*layout]float64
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

func newForecast(hardware *Hardware, demands []demand) *forecast {
	f := &forecast{layouts: map[*layout]float64{}}
	index, total := map[Selector]int{}, 0.0
	for _, d := range demands {
		size := sizeOn(hardware, d.Selector)
		if size == 0 {
			continue
		}
		if _, known := index[d.Selector]; !known {
			index[d.Selector] = len(f.kinds)
			f.kinds = append(f.kinds, kind{offer: d.Selector.Offer(hardware), size: size})
		}
		f.kinds[index[d.Selector]].odds += d.weight
		total += d.weight
		f.scarcity = min(maxScarcity, f.scarcity+d.share/d.supply)
		if d.Count > 1 && size == Whole {
			f.multiGPU = append(f.multiGPU, d)
		}
	}
	for i := range f.kinds {
		f.kinds[i].odds /= total
	}
	f.forecastShares(hardware.Board)
	return f
}

// forecastShares fills in leftover. It lets the mix's shares arrive one by one, and
// a GPU accepts one only if that lowers what it can expect to have left in the end.
func (f *forecast) forecastShares(b *Board) {
	for free := range f.leftover {
		f.leftover[free] = float64(free) / Whole
	}
	for range arrivals {
		before := f.leftover
		for _, k := range f.kinds {
			if k.offer.Devices&b.shareable == 0 {
				continue
			}
			for free := k.size; free <= Whole; free++ {
				if gain := before[free] - before[free-k.size]; gain > 0 {
					f.leftover[free] -= k.odds * gain
				}
			}
		}
	}
}

// cost is the GPU's waste, and a price for what is held of it that grows with the board's scarcity.
func (f *forecast) cost(g GPUState, free int) float64 {
	return f.waste(g, free) + scarceWeight*f.scarcity*float64(Whole-free)/Whole
}

// waste is what the mix is likely to leave unused of a GPU.
func (f *forecast) waste(g GPUState, free int) float64 {
	switch {
	case g.Held() == 0 || free == 0:
		return 0
	case g.Held()&g.Board.shareable != 0:
		return f.leftover[free]
	}
	waste, known := f.layouts[g.layout]
	if !known {
		waste = openGPU + float64(free)/Whole
		for _, k := range f.kinds {
			waste -= k.odds * float64(free-filled(g, k.offer).Free()) / Whole
		}
		f.layouts[g.layout] = waste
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

// together is how many of a node's empty GPUs could go to pods that need several,
// weighted by those pods' share of the demand.
func (f *forecast) together(free Resources, empty int) float64 {
	var gpus float64
	for i := range f.multiGPU {
		if d := &f.multiGPU[i]; d.Count <= empty && free.Covers(d.Resources) {
			gpus += d.share * float64(empty-empty%d.Count)
		}
	}
	return gpus
}
