package placement

// outlook is what a mix means for one board.
type outlook struct {
	kinds []kind
	// leftover[r] is what is likely to stay unused of a shared GPU with r free.
	leftover [Whole + 1]float64
	layouts  map[*layout]float64
}

// kind is a selector of the mix that the board can serve.
type kind struct {
	offer  Offer
	size   int
	weight float64
}

func (m *Mix) outlookOn(card *Card) *outlook {
	if o, known := m.outlooks[card.Board]; known {
		return o
	}
	o := &outlook{layouts: map[*layout]float64{}}
	m.outlooks[card.Board] = o
	index, total := map[Selector]int{}, 0.0
	for _, s := range m.shapes {
		size := sizeOn(card, s.Selector)
		if size == 0 {
			continue
		}
		if _, known := index[s.Selector]; !known {
			index[s.Selector] = len(o.kinds)
			o.kinds = append(o.kinds, kind{offer: s.Selector.Offer(card), size: size})
		}
		o.kinds[index[s.Selector]].weight += s.weight
		total += s.weight
	}
	for i := range o.kinds {
		o.kinds[i].weight /= total
	}
	o.foreseeShares(card.Board)
	return o
}

// foreseeShares lets shares arrive one by one, each taken only if it helps.
func (o *outlook) foreseeShares(b *Board) {
	const arrivals = 16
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
				o.leftover[free] -= k.weight * max(0, before[free]-before[free-k.size])
			}
		}
	}
}

// waste is what the mix is likely to leave unused of a GPU.
func (o *outlook) waste(g GPU) float64 {
	switch {
	case g.Held() == 0:
		return 0
	case g.Held()&g.Board.shareable != 0:
		return o.leftover[g.Free()]
	case g.Free() == 0:
		return 0
	}
	waste, known := o.layouts[g.layout]
	if !known {
		waste = openGPU + float64(g.Free())/Whole
		for _, k := range o.kinds {
			waste -= k.weight * float64(g.Free()-filled(g, k.offer).Free()) / Whole
		}
		o.layouts[g.layout] = waste
	}
	return waste
}

// filled gives out the offered devices until none is left.
func filled(g GPU, offer Offer) GPU {
	for device := range (offer.Devices &^ g.Board.shareable).All() {
		if g.layout.open.Has(device) {
			g = g.With(device, Amounts{})
		}
	}
	return g
}
