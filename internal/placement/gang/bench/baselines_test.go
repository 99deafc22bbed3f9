package bench

import (
	"cmp"
	"slices"
)

// firstFit takes the first nodes with room, within the first domain that will do if a level is required.
type firstFit struct{ *simulation }

func newFirstFit(s *simulation) policy { return firstFit{s} }

func (firstFit) release(*job) {}

func (f firstFit) place(j *job) (nodes []int) {
	scope, found := everywhere, true
	if j.isGang() {
		scope, found = f.firstWithRoom(j.widest(), j.pods)
	}
	for node := scope.first; found && node < scope.first+scope.level && len(nodes) < j.pods; node++ {
		if f.free[node] >= j.gpus {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// kueue has the default algorithms of Kueue's topology-aware scheduling, as KEP 2724 gives them
// under "Computing the assignment": BestFit for gangs, and LeastFreeCapacity for lone pods.
type kueue struct{ *simulation }

func newKueue(s *simulation) policy { return kueue{s} }

func (kueue) release(*job) {}

func (k kueue) place(j *job) []int {
	if !j.isGang() {
		return k.leastFree(j.gpus)
	}
	levels := []int{cluster, block, rack, 1}
	for i := slices.Index(levels, j.narrowest()); i >= 0 && levels[i] <= j.widest(); i-- {
		if _, found := k.firstWithRoom(levels[i], j.pods); !found {
			continue
		}
		chosen := []domain{everywhere}
		for _, level := range levels[i:] {
			var below []domain
			for _, d := range chosen {
				below = append(below, d.split(level)...)
			}
			chosen = bestFit(below, k.room, j.pods)
		}
		var nodes []int
		for _, host := range chosen {
			nodes = append(nodes, host.first)
		}
		return nodes
	}
	return nil
}

// bestFit takes the domains with the most room, but as the last the tightest that holds the rest.
func bestFit[D comparable](domains []D, room func(D) int, count int) []D {
	slices.SortStableFunc(domains, func(a, b D) int { return cmp.Compare(room(b), room(a)) })
	last := 0
	for ; room(domains[last]) < count; last++ {
		count -= room(domains[last])
	}
	tightest := domains[last]
	for _, d := range domains[last:] {
		if room(d) >= count && room(d) < room(tightest) {
			tightest = d
		}
	}
	return append(domains[:last], tightest)
}

// leastFree compares GPUs. Kueue compares how many such pods fit, which tells fewer nodes apart.
func (k kueue) leastFree(gpus int) []int {
	best := -1
	for node, free := range k.free[:] {
		if free >= gpus && (best < 0 || free < k.free[best]) {
			best = node
		}
	}
	if best < 0 {
		return nil
	}
	return []int{best}
}
