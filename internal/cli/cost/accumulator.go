package cost

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

const secondsPerHour = 3600

// holder is a pod, or a claim of which no pod is known.
type holder struct {
	namespace, claim string
	pod
}

func compareHolders(a, b holder) int {
	return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.claim, b.claim), cmp.Compare(a.name, b.name), cmp.Compare(a.uid, b.uid))
}

type nodeModel struct{ node, model string }

// account is what a holder or a workload used, before rounding.
type account struct {
	hours, cost   use
	unpricedHours float64
	priced        bool
	interrupted   bool
}

func (a *account) add(other account, factor float64) {
	a.hours.add(other.hours, factor)
	a.cost.add(other.cost, factor)
	a.unpricedHours += other.unpricedHours * factor
	a.priced = a.priced || other.priced
	a.interrupted = a.interrupted || other.interrupted
}

// accumulator adds up all GPU time and its cost, step by step. It adds in a
// fixed order, so that sums of floats, and with them the cents, repeat.
type accumulator struct {
	prices *PriceList
	models map[gpuKey]string
	// nodePrices are OpenCost's.
	nodePrices map[string][]change[*float64]
	census     census
	// pods and quotas are the latest known.
	pods   map[string]map[pod]float64
	quotas map[string]string

	accounts            map[holder]*account
	restHours, restCost remainder
	gpus                sets.Set[string]
	priced              bool
	unpriced            map[nodeModel]float64
	timeline            []Point
	// byQuota has each namespace's use under each row of quotas.
	byQuota map[string]map[string]account
	// unrecorded has each node's hours that no plugin counted, and silent its GPUs that gave no sample.
	unrecorded map[string]float64
	silent     map[string]int
}

func newAccumulator(prices *PriceList) *accumulator {
	return &accumulator{
		prices: prices, models: map[gpuKey]string{}, nodePrices: map[string][]change[*float64]{}, pods: map[string]map[pod]float64{},
		accounts: map[holder]*account{}, gpus: sets.New[string](), unpriced: map[nodeModel]float64{},
		census: newCensus(), byQuota: map[string]map[string]account{}, unrecorded: map[string]float64{}, silent: map[string]int{},
	}
}

// addStep adds what the meters have counted in a step, and resets them.
func (sums *accumulator) addStep(step span, f facts, meters map[gpuKey]*meter) error {
	for node, price := range f.nodePrices {
		if count, ok := f.gpuCounts[node]; !ok || count.most > 0 {
			sums.nodePrices[node] = append(sums.nodePrices[node], change[*float64]{step.from, &price})
		}
		if price < leastGPUPrice && f.gpuCounts[node].most > 0 {
			sums.census.underpriced.Insert(node)
		}
	}
	sums.census.addStep(f.gpuCounts, meters)
	maps.Copy(sums.pods, f.pods)
	var total, allocated float64
	var held use
	for _, gpu := range slices.SortedFunc(maps.Keys(meters), compareGPUs) {
		risen := meters[gpu].drain()
		if risen.age() == 0 {
			continue
		}
		price, err := sums.priceOf(gpu.node, sums.models[gpu], step.from)
		if err != nil {
			return err
		}
		total, allocated = total+1, allocated+risen.allocated/risen.age()
		held.add(sums.addGPU(gpu, risen, price, f), secondsPerHour/risen.age())
	}
	point := Point{Time: step.to}
	if total > 0 {
		point.TotalGPUs, point.AllocatedGPUs = &total, new(math.Round(allocated*1000)/1000)
		if allocated == 0 || held.busy+held.idle > 0 {
			point.BusyGPUs = new(math.Round(held.busy*1000) / 1000)
		}
	}
	// A sliver of a step at the window's edge may fall between two scrapes.
	if total > 0 || step.length() >= lookback || step.from.Unix()%60 == 0 && step.to.Unix()%60 == 0 {
		sums.timeline = append(sums.timeline, point)
	}
	return nil
}

// priceOf returns nil for a GPU without a price.
func (sums *accumulator) priceOf(node, model string, at time.Time) (*float64, error) {
	if sums.prices != nil {
		return sums.prices.Find(node, model)
	}
	return valueAt(sums.nodePrices[node], at), nil
}

// addGPU returns the hours that its claims held.
func (sums *accumulator) addGPU(gpu gpuKey, risen reading, price *float64, f facts) (all use) {
	keys := slices.SortedFunc(maps.Keys(risen.claims), func(a, b claimKey) int {
		return cmp.Or(cmp.Compare(a.uid, b.uid), cmp.Compare(a.device, b.device))
	})
	claimed := 0.0
	for _, key := range keys {
		claimed += risen.claims[key].allocated
	}
	// The GPU's own counters are the truth, should damaged series claim more.
	toHours := min(1, risen.allocated/claimed) / secondsPerHour
	for _, key := range keys {
		var a account
		a.hours.add(risen.claims[key].split(f.unmeasuredPart[holding{gpu.uuid, key.uid, key.device}]), toHours)
		if a.priced = price != nil; a.priced {
			a.cost.add(a.hours, *price)
		} else {
			a.unpricedHours = a.hours.total()
		}
		sums.charge(key, a)
		sums.chargeQuota(key.namespace, a)
		all.add(a.hours, 1)
	}

	unattributed, unallocated := 0.0, risen.unallocated/secondsPerHour
	if risen.allocated-claimed > epsilon {
		unattributed = (risen.allocated - claimed) / secondsPerHour
	}
	sums.gpus.Insert(gpu.uuid)
	sums.restHours.unattributed += unattributed
	sums.restHours.unallocated += unallocated
	if price == nil {
		sums.unpriced[nodeModel{gpu.node, sums.models[gpu]}] += risen.age() / secondsPerHour
		return all
	}
	sums.priced = true
	sums.restCost.unattributed += unattributed * *price
	sums.restCost.unallocated += unallocated * *price
	return all
}

// split divides a claim's seconds. It pays for what it holds, so work beyond that is left out.
func (c counters) split(unmeasuredPart float64) use {
	if !c.measured {
		return use{unmeasured: c.allocated}
	}
	busy := min(c.busy, c.allocated)
	unmeasured := min(c.allocated*unmeasuredPart, c.allocated-busy)
	return use{busy, c.allocated - busy - unmeasured, unmeasured}
}

// charge divides a claim's use among its pods, by how long each had it.
func (sums *accumulator) charge(claim claimKey, a account) {
	pods, scrapes := sums.pods[claim.uid], 0.0
	if len(pods) == 0 {
		sums.accountOf(holder{namespace: claim.namespace, claim: claim.name}).add(a, 1)
	}
	for _, count := range pods {
		scrapes += count
	}
	for p, count := range pods {
		sums.accountOf(holder{namespace: claim.namespace, pod: p}).add(a, count/scrapes)
	}
}

// markInterrupted opens no account, since a claim may have no counted time in the window.
func (sums *accumulator) markInterrupted(claim claimKey) {
	holders := []holder{{namespace: claim.namespace, claim: claim.name}}
	for p := range sums.pods[claim.uid] {
		holders = append(holders, holder{namespace: claim.namespace, pod: p})
	}
	for _, h := range holders {
		if a := sums.accounts[h]; a != nil {
			a.interrupted = true
		}
	}
}

func (sums *accumulator) accountOf(h holder) *account {
	if sums.accounts[h] == nil {
		sums.accounts[h] = &account{}
	}
	return sums.accounts[h]
}
