package history

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// Covered is the time in which any of its pods has samples. Replicas add none.
func (w *Workload) Covered() time.Duration { return union(w.Uses) }

// HeldGPUHours is what all its pods are charged.
func (w *Workload) HeldGPUHours() (hours float64) {
	for _, u := range w.Uses {
		hours += u.HeldGPUHours()
	}
	return hours
}

// BusyGPUHours is the work of all its pods, as far as it was measured.
func (w *Workload) BusyGPUHours() (hours float64) {
	for _, u := range w.Uses {
		hours += u.BusyGPUHours()
	}
	return hours
}

// PeakMemoryBytes is the highest sample of any pod.
func (w *Workload) PeakMemoryBytes() (peak int64) {
	for _, u := range w.Uses {
		peak = max(peak, u.PeakMemoryBytes)
	}
	return peak
}

// Usual returns the use with the workload's usual compute. That is the busiest,
// but for those that make up the busiest twentieth of its pods' time.
func (w *Workload) Usual() (_ Use, measured bool) {
	uses := slices.DeleteFunc(slices.Clone(w.Uses), func(u Use) bool { return !u.HasCompute })
	slices.SortStableFunc(uses, func(a, b Use) int { return cmp.Compare(b.UsualCompute, a.UsualCompute) })
	spare := (1 - UsualQuantile) * total(uses).Seconds()
	for _, u := range uses {
		if spare -= u.Covered.Seconds(); spare < 0 {
			return u, true
		}
	}
	if len(uses) == 0 {
		return Use{}, false
	}
	return uses[0], true
}

// Pods counts those with different names.
func (w *Workload) Pods() int { return len(w.byPod()) }

// Devices is how many the latest pod held at once.
func (w *Workload) Devices() int {
	latest := w.Uses[len(w.Uses)-1]
	// An earlier pod may have had its name.
	uses := slices.DeleteFunc(w.byPod()[latest.Pod], func(u Use) bool { return latest.Last.Sub(u.Last) > latest.Covered/2 })
	return max(1, int(math.Round(total(uses).Seconds()/max(1, union(uses).Seconds()))))
}

func (w *Workload) byPod() map[string][]Use {
	pods := map[string][]Use{}
	for _, u := range w.Uses {
		pods[u.Pod] = append(pods[u.Pod], u)
	}
	return pods
}

func total(uses []Use) (sum time.Duration) {
	for _, u := range uses {
		sum += u.Covered
	}
	return sum
}

// union takes each use to have had no gaps.
func union(uses []Use) (sum time.Duration) {
	first := func(u Use) time.Time { return u.Last.Add(-u.Covered) }
	var reached time.Time
	for _, u := range slices.SortedFunc(slices.Values(uses), func(a, b Use) int { return first(a).Compare(first(b)) }) {
		if u.Last.After(reached) {
			sum, reached = sum+min(u.Covered, u.Last.Sub(reached)), u.Last
		}
	}
	return sum
}
