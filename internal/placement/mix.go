package placement

// Mix is the requests to expect, with their odds.
type Mix struct {
	demands []demand
	stocks  []stock
	// milliCPUPerGPU and memoryPerGPU are what the mix asks beside a whole GPU.
	milliCPUPerGPU, memoryPerGPU float64

	outlooks map[*Board]*outlook
	// lastBoard spares a look-up for each GPU of a node, as they are mostly alike.
	lastBoard   *Board
	lastOutlook *outlook
	ledger      ledger
}

// demand is a shape that the cluster can serve.
type demand struct {
	weighted
	// share is its part of all the GPU requested, and supply the part of the
	// cluster's GPUs that can serve it.
	share, supply float64
}

func newMix(shapes []weighted, nodes []*Node) *Mix {
	m := &Mix{stocks: stocksOf(nodes), outlooks: map[*Board]*outlook{}}
	var milliCPU, memory, gpus float64
	for _, s := range shapes {
		// Pods that want no GPU count too: they take CPU and memory from those that do.
		milliCPU += s.weight * float64(s.MilliCPU)
		memory += s.weight * float64(s.Memory)
		d := demand{weighted: s}
		for _, stock := range m.stocks {
			if size := sizeOn(stock.card, s.Selector); size > 0 {
				d.share += stock.part * s.weight * float64(s.Count*size) / Whole
				d.supply += stock.part
			}
		}
		if d.supply > 0 {
			d.share /= d.supply
			gpus += d.share
			m.demands = append(m.demands, d)
		}
	}
	for i := range m.demands {
		m.demands[i].share /= gpus
	}
	if gpus > 0 {
		m.milliCPUPerGPU, m.memoryPerGPU = milliCPU/gpus, memory/gpus
	}
	return m
}

func (m *Mix) outlookOn(card *Hardware) *outlook {
	if card.Board != m.lastBoard {
		if m.outlooks[card.Board] == nil {
			m.outlooks[card.Board] = newOutlook(card, m.demands)
		}
		m.lastBoard, m.lastOutlook = card.Board, m.outlooks[card.Board]
	}
	return m.lastOutlook
}

// stock is one card of a board, and that board's part of the cluster's GPUs.
type stock struct {
	card *Hardware
	part float64
}

func stocksOf(nodes []*Node) []stock {
	var stocks []stock
	index, total := map[*Board]int{}, 0.0
	for _, n := range nodes {
		for _, g := range n.GPUs {
			if _, known := index[g.Board]; !known {
				index[g.Board] = len(stocks)
				stocks = append(stocks, stock{card: g.Hardware})
			}
			stocks[index[g.Board]].part++
			total++
		}
	}
	for i := range stocks {
		stocks[i].part /= total
	}
	return stocks
}

// sizeOn is the least of a card that a selector can be served with, or 0 if it cannot.
func sizeOn(card *Hardware, selector Selector) int {
	if selector == nil {
		return 0
	}
	empty, offer, least := card.Empty(), selector.Offer(card), 0
	for device := range empty.Usable(offer).All() {
		if size := Whole - empty.With(device, offer.AmountsOf(device)).Free(); least == 0 || size < least {
			least = size
		}
	}
	return least
}
