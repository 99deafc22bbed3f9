package placement

// Mix is the requests to expect, with their odds.
type Mix struct {
	demands []demand
	boards  []boardShare
	// milliCPUPerGPU and memoryPerGPU are what the mix asks beside a whole GPU.
	milliCPUPerGPU, memoryPerGPU float64

	forecasts map[*Board]*forecast
	// lastBoard spares a look-up for each GPU of a node, as they are mostly alike.
	lastBoard    *Board
	lastForecast *forecast
	costCache    costCache
}

// demand is a shape that the cluster can serve.
type demand struct {
	weighted
	// share is its part of all the GPU requested, and supply the part of the
	// cluster's GPUs that can serve it.
	share, supply float64
}

func newMix(shapes []weighted, nodes []*Node) *Mix {
	m := &Mix{boards: boardSharesOf(nodes), forecasts: map[*Board]*forecast{}}
	var milliCPU, memory, gpus float64
	for _, s := range shapes {
		// Pods that want no GPU count too: they take CPU and memory from those that do.
		milliCPU += s.weight * float64(s.MilliCPU)
		memory += s.weight * float64(s.Memory)
		d := demand{weighted: s}
		for _, board := range m.boards {
			if size := sizeOn(board.hardware, s.Selector); size > 0 {
				d.share += board.part * s.weight * float64(s.Count*size) / Whole
				d.supply += board.part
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

func (m *Mix) forecastFor(hardware *Hardware) *forecast {
	if hardware.Board != m.lastBoard {
		if m.forecasts[hardware.Board] == nil {
			m.forecasts[hardware.Board] = newForecast(hardware, m.demands)
		}
		m.lastBoard, m.lastForecast = hardware.Board, m.forecasts[hardware.Board]
	}
	return m.lastForecast
}

// boardShare is a board's part of the cluster's GPUs, with one of those as a sample.
type boardShare struct {
	hardware *Hardware
	part     float64
}

func boardSharesOf(nodes []*Node) []boardShare {
	var boards []boardShare
	index, total := map[*Board]int{}, 0.0
	for _, n := range nodes {
		for _, g := range n.GPUs {
			if _, known := index[g.Board]; !known {
				index[g.Board] = len(boards)
				boards = append(boards, boardShare{hardware: g.Hardware})
			}
			boards[index[g.Board]].part++
			total++
		}
	}
	for i := range boards {
		boards[i].part /= total
	}
	return boards
}

// sizeOn is the least of a GPU that a selector can be served with, or 0 if it cannot.
func sizeOn(hardware *Hardware, selector Selector) int {
	if selector == nil {
		return 0
	}
	offer, least := selector.Offer(hardware), 0
	for device := range hardware.Empty().Usable(offer).All() {
		if size := hardware.RoomOf(device, offer.AmountsOf(device)); least == 0 || size < least {
			least = size
		}
	}
	return least
}
