// Package assess does the work of kerf assess. It reads a cluster whose GPUs NVIDIA's device
// plugin offers, and has Kerf's placement pack the same pods: as they are, and at the sizes
// that their history supports. Every figure comes from a plan with a node for each pod.
package assess

import (
	"cmp"
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
)

// hoursPerMonth is a twelfth of a year.
const hoursPerMonth = 730

// Options are all optional.
type Options struct {
	Prices   *cost.PriceList
	Currency string
	// History needs Live and Rules.
	History *history.History
	Live    *history.Live
	Rules   recommend.Options
}

// assessment is the work on one report.
type assessment struct {
	*Cluster
	Options
	// prices are for a GPU and hour, by the node's index. They are 0 unless priced.
	prices []float64
	priced []bool
	// workloads are those with history, and resized the pods that it makes smaller.
	workloads []*workload
	resized   map[*pod]need
}

// Assess fails only if the prices contradict each other.
func Assess(c *Cluster, options Options) (*Report, error) {
	a := &assessment{Cluster: c, Options: options}
	if err := a.findPrices(); err != nil {
		return nil, err
	}
	asWritten := func(p *pod) []need { return p.needs }
	packed := pack(c, asWritten, func(p *pod) *node { return p.home }, a.prices)
	r := &Report{Currency: a.Currency, Today: a.planOf(func(*node) bool { return true }), Packed: a.planOf(packed.uses), Waiting: c.waiting, Kept: a.kept()}
	r.Today.SavedPerMonth, r.Packed.PodsToOtherNodes = nil, packed.podsOnPlainNodes()

	var rightSized *layout
	if a.History != nil {
		a.resize()
		r.Use, r.Waste = a.use(), a.waste()
		// It starts from the packed plan, and so is never worse.
		rightSized = packed
		if len(a.resized) > 0 {
			rightSized = pack(c, a.rightSized, func(p *pod) *node { return packed.guests[p.index].host.node }, a.prices)
		}
		r.RightSized = new(a.planOf(rightSized.uses))
		r.RightSized.AllocatedGPUs, r.RightSized.PodsToOtherNodes = a.rightSizedGPUs(c.pods), rightSized.podsOnPlainNodes()
	}
	r.Boards = a.boardsOf(packed, rightSized)
	r.Assumptions, r.Warnings = a.assumptions(r), a.warnings(r)
	return r, nil
}

func (a *assessment) findPrices() error {
	a.prices, a.priced = make([]float64, len(a.nodes)), make([]bool, len(a.nodes))
	if a.Prices == nil {
		return nil
	}
	for _, n := range a.gpuNodes() {
		price, err := a.Prices.Find(n.Name, n.board.product)
		if err != nil {
			return err
		}
		if price != nil {
			a.prices[n.index], a.priced[n.index] = *price, true
		}
	}
	return nil
}

// monthly is the cost of so many of a node's GPUs.
func (a *assessment) monthly(n *node, gpus float64) cost.Money {
	return cost.Money(math.Round(100 * a.prices[n.index] * gpus * hoursPerMonth))
}

func (l *layout) uses(n *node) bool { return l.hosts[n.index].inUse() }

func (l *layout) podsOnPlainNodes() (pods int) {
	for _, g := range l.guests {
		if g.host.board == nil {
			pods++
		}
	}
	return pods
}

func (a *assessment) planOf(uses func(*node) bool) Plan {
	plan := Plan{AllocatedGPUs: allocated(a.pods)}
	var spent, saved cost.Money
	for _, n := range a.gpuNodes() {
		if uses(n) {
			plan.Nodes, plan.GPUs, spent = plan.Nodes+1, plan.GPUs+n.gpus, spent+a.monthly(n, float64(n.gpus))
		} else {
			plan.FreedNodes, saved = append(plan.FreedNodes, n.Name), saved+a.monthly(n, float64(n.gpus))
		}
	}
	if slices.Contains(a.priced, true) {
		plan.CostPerMonth, plan.SavedPerMonth = &spent, &saved
	}
	return plan
}

func allocated(pods []*pod) (gpus float64) {
	for _, p := range pods {
		gpus += p.gpus
	}
	return rounded(gpus)
}

// rounded keeps the noise of sums out of JSON.
func rounded(x float64) float64 { return math.Round(x*1e4) / 1e4 }

// boardsOf puts the commonest first. rightSized may be nil.
func (a *assessment) boardsOf(packed, rightSized *layout) (boards []Board) {
	nodes, pods := map[string][]*node{}, map[string][]*pod{}
	for _, n := range a.gpuNodes() {
		nodes[n.board.product] = append(nodes[n.board.product], n)
	}
	for _, p := range a.pods {
		pods[p.home.board.product] = append(pods[p.home.board.product], p)
	}
	for product, nodes := range nodes {
		b := Board{Product: product, Nodes: len(nodes), AllocatedGPUs: allocated(pods[product]), PackedNodes: len(namesOf(nodes, packed.uses))}
		if rightSized != nil {
			b.RightSizedNodes = new(len(namesOf(nodes, rightSized.uses)))
		}
		var hourly, pricedGPUs float64
		for _, n := range nodes {
			b.GPUs += n.gpus
			if a.priced[n.index] {
				hourly, pricedGPUs = hourly+a.prices[n.index]*float64(n.gpus), pricedGPUs+float64(n.gpus)
			}
		}
		if pricedGPUs > 0 {
			b.PricePerGPUHour = new(rounded(hourly / pricedGPUs))
		}
		boards = append(boards, b)
	}
	slices.SortFunc(boards, func(a, b Board) int { return cmp.Or(cmp.Compare(b.GPUs, a.GPUs), cmp.Compare(a.Product, b.Product)) })
	return boards
}

func namesOf(nodes []*node, is func(*node) bool) (names []string) {
	for _, n := range nodes {
		if is(n) {
			names = append(names, n.Name)
		}
	}
	return names
}

func (a *assessment) kept() (kept []Kept) {
	for _, reason := range []KeptReason{keptUnavailable, keptUnreadable, keptControlPlane, keptByPod} {
		if names := namesOf(a.gpuNodes(), func(n *node) bool { return n.kept == reason }); len(names) > 0 {
			kept = append(kept, Kept{reason, names})
		}
	}
	return kept
}
