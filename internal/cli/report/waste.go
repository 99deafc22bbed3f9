package report

import (
	"slices"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
)

// WasteCost is the waste at a list's prices.
type WasteCost struct {
	Currency string
	Total    float64
	// ByWorkload lacks those whose GPUs have no price.
	ByWorkload       map[history.Object]*float64
	UnpricedGPUHours float64
}

// PriceWaste gives each pod's waste the price of the GPU on which it ran.
func PriceWaste(past *history.History, sizes *recommend.Report, prices *cost.PriceList) (*WasteCost, error) {
	c, smaller := &WasteCost{Currency: prices.Currency(), ByWorkload: map[history.Object]*float64{}}, map[history.Object]*recommend.Size{}
	for _, w := range sizes.Workloads {
		if w.Outcome == recommend.Smaller {
			smaller[w.Object] = w.Size
		}
	}
	for _, w := range past.Workloads {
		size := smaller[w.Object]
		if size == nil {
			continue
		}
		var sum float64
		for _, u := range w.Uses {
			switch price, err := prices.Find(u.Node, u.Board.Product); {
			case err != nil:
				return nil, err
			case price == nil:
				c.UnpricedGPUHours += size.Waste(u)
			default:
				sum += *price * size.Waste(u)
				c.ByWorkload[w.Object] = &sum
			}
		}
		c.Total += sum
	}
	return c, nil
}

// Resizable lists the workloads that should ask for another size.
func (p *Page) Resizable() Top[recommend.Workload] {
	return firstRows(slices.DeleteFunc(slices.Clone(p.Sizes.Workloads), func(w recommend.Workload) bool { return w.Size == nil }))
}

// Unchanged lists the others.
func (p *Page) Unchanged() Top[recommend.Workload] {
	return firstRows(slices.DeleteFunc(slices.Clone(p.Sizes.Workloads), func(w recommend.Workload) bool { return w.Size != nil }))
}
