package cost

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/utils/ptr"
)

// addBills fills in the fleet and the namespaces. hosts is nil without OpenCost.
func (r *Report) addBills(sums *accumulator, o owners, hosts map[object]hostCost) {
	accounts, ownerless := map[object]*account{}, 0
	for _, h := range slices.SortedFunc(maps.Keys(sums.accounts), compareHolders) {
		workload, known := o.workload(h)
		if !known {
			ownerless++
		}
		if accounts[workload] == nil {
			accounts[workload] = &account{}
		}
		accounts[workload].add(*sums.accounts[h], 1)
	}
	switch {
	case ownerless > 0 && len(o.byName) == 0:
		r.warn("Prometheus has no kube_pod_owner series, so each pod is listed by itself. Have it scrape kube-state-metrics.")
	case ownerless > 0:
		r.warn("Pods or claims whose owners are unknown, and which are listed by themselves: %d.", ownerless)
	}

	var workloads [][]object
	var hours, costs [][]use
	for _, w := range slices.SortedFunc(maps.Keys(accounts), func(a, b object) int { return cmp.Compare(a.String(), b.String()) }) {
		if len(workloads) == 0 || workloads[len(workloads)-1][0].namespace != w.namespace {
			workloads, hours, costs = append(workloads, nil), append(hours, nil), append(costs, nil)
		}
		n := len(workloads) - 1
		workloads[n], hours[n], costs[n] = append(workloads[n], w), append(hours[n], accounts[w].hours), append(costs[n], accounts[w].cost)
	}
	fleetHours, heldHours := divide[Hours](hours, sums.restHours, ticksPerHour)
	fleetCost, heldCost := divide[Money](costs, sums.restCost, centsPerUnit)
	if r.Fleet = (Fleet{GPUs: len(sums.gpus), GPUHours: fleetHours}); sums.priced {
		r.Fleet.GPUCost = &fleetCost
	}

	r.Namespaces = make([]Namespace, len(workloads))
	unhosted := 0
	for n := range workloads {
		namespace := &r.Namespaces[n]
		for i, w := range workloads[n] {
			bill := Bill{GPUHours: heldHours[n][i], UnpricedGPUHours: heldHours[n][i].Total}
			if accounts[w].priced {
				bill.GPUCost, bill.TotalCost = &heldCost[n][i], new(heldCost[n][i].Total)
				bill.UnpricedGPUHours = min(bill.UnpricedGPUHours, hoursOf(accounts[w].unpricedHours))
			}
			if host, ok := hosts[w]; ok {
				bill.addHost(host)
			} else if hosts != nil {
				unhosted++
			}
			namespace.Name = w.namespace
			namespace.add(bill)
			namespace.Workloads = append(namespace.Workloads, Workload{Kind: w.kind, Name: w.name, Bill: bill, HeldInGap: accounts[w].interrupted})
		}
		slices.SortStableFunc(namespace.Workloads, func(a, b Workload) int { return costliestFirst(a.Bill, b.Bill) })
	}
	slices.SortStableFunc(r.Namespaces, func(a, b Namespace) int { return costliestFirst(a.Bill, b.Bill) })
	if unhosted > 0 {
		r.warn("Workloads that OpenCost does not know, and whose totals lack CPU and memory: %d.", unhosted)
	}
}

func (b *Bill) addHost(host hostCost) {
	b.CPUCost, b.MemoryCost = new(moneyOf(host.cpu)), new(moneyOf(host.memory))
	b.TotalCost = new(ptr.Deref(b.TotalCost, 0) + *b.CPUCost + *b.MemoryCost)
}

func (b *Bill) add(other Bill) {
	b.GPUHours = b.GPUHours.plus(other.GPUHours)
	b.UnpricedGPUHours += other.UnpricedGPUHours
	if other.GPUCost != nil {
		b.GPUCost = new(ptr.Deref(b.GPUCost, Held[Money]{}).plus(*other.GPUCost))
	}
	if other.CPUCost != nil {
		b.CPUCost, b.MemoryCost = new(ptr.Deref(b.CPUCost, 0)+*other.CPUCost), new(ptr.Deref(b.MemoryCost, 0)+*other.MemoryCost)
	}
	if other.TotalCost != nil {
		b.TotalCost = new(ptr.Deref(b.TotalCost, 0) + *other.TotalCost)
	}
}

func costliestFirst(a, b Bill) int {
	return cmp.Or(cmp.Compare(ptr.Deref(b.TotalCost, 0), ptr.Deref(a.TotalCost, 0)), cmp.Compare(b.GPUHours.Total, a.GPUHours.Total))
}
