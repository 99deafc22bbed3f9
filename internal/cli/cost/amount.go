package cost

import (
	"cmp"
	"math"
	"slices"
	"strconv"
)

// Money is in hundredths of the prices' unit. It prints, also in JSON, as 12.34.
type Money int64

// Hours is GPU time, in ten-thousandths of an hour. It prints, also in JSON, as 1.2345.
type Hours int64

const (
	centsPerUnit = 100
	ticksPerHour = 10_000
)

// Float returns whole units.
func (m Money) Float() float64 { return float64(m) / centsPerUnit }

// Float returns whole hours.
func (h Hours) Float() float64 { return float64(h) / ticksPerHour }

func (m Money) String() string { return strconv.FormatFloat(m.Float(), 'f', 2, 64) }
func (h Hours) String() string { return strconv.FormatFloat(h.Float(), 'f', 4, 64) }

// MarshalJSON implements json.Marshaler.
func (m Money) MarshalJSON() ([]byte, error) { return []byte(m.String()), nil }

// MarshalJSON implements json.Marshaler.
func (h Hours) MarshalJSON() ([]byte, error) { return []byte(h.String()), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (m *Money) UnmarshalJSON(text []byte) error {
	units, err := strconv.ParseFloat(string(text), 64)
	*m = moneyOf(units)
	return err
}

// UnmarshalJSON implements json.Unmarshaler.
func (h *Hours) UnmarshalJSON(text []byte) error {
	hours, err := strconv.ParseFloat(string(text), 64)
	*h = hoursOf(hours)
	return err
}

func moneyOf(units float64) Money { return Money(math.Round(units * centsPerUnit)) }
func hoursOf(hours float64) Hours { return Hours(math.Round(hours * ticksPerHour)) }

// apportion rounds each part up or down so that they add up to total, which
// must be their sum, rounded either way. The largest remainders go up.
func apportion[T Hours | Money](total T, parts []float64) []T {
	rounded, order := make([]T, len(parts)), make([]int, len(parts))
	for i, part := range parts {
		rounded[i], order[i] = T(part), i
		total -= rounded[i]
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(parts[b]-float64(rounded[b]), parts[a]-float64(rounded[a])), cmp.Compare(parts[b], parts[a]))
	})
	// A sum of floats can be a hair off, and so its rounding by one. The largest part then gives it up.
	if total < 0 {
		rounded[slices.Index(rounded, slices.Max(rounded))] += total
	}
	for i := range int(total) {
		rounded[order[i%len(order)]]++
	}
	return rounded
}

// share divides an amount in the proportions of the weights, and loses nothing.
func share[T Hours | Money](total T, weights []float64) []T {
	parts, all := make([]float64, len(weights)), sum(weights)
	if all == 0 {
		return make([]T, len(weights))
	}
	for i, weight := range weights {
		parts[i] = float64(total) * (weight / all)
	}
	return apportion(total, parts)
}

// share divides each part by itself.
func (h Held[T]) share(uses []use) []Held[T] {
	var busy, idle, unmeasured []float64
	for _, u := range uses {
		busy, idle, unmeasured = append(busy, u.busy), append(idle, u.idle), append(unmeasured, u.unmeasured)
	}
	b, i, u := share(h.Busy, busy), share(h.Idle, idle), share(h.Unmeasured, unmeasured)
	parts := make([]Held[T], len(uses))
	for n := range parts {
		parts[n] = Held[T]{b[n], i[n], u[n], b[n] + i[n] + u[n]}
	}
	return parts
}

// use is held time in hours, or its cost, before rounding.
type use struct{ busy, idle, unmeasured float64 }

func (u *use) add(other use, factor float64) {
	u.busy += other.busy * factor
	u.idle += other.idle * factor
	u.unmeasured += other.unmeasured * factor
}

func (u use) total() float64 { return u.busy + u.idle + u.unmeasured }

// remainder is the GPUs' time, or its cost, that no known claim held.
type remainder struct{ unattributed, unallocated, unrecorded float64 }

// divide rounds from the top down: the total, its six parts, each part by
// namespace, and that by workload. It is given each namespace's workloads.
func divide[T Hours | Money](namespaces [][]use, rest remainder, scale float64) (Whole[T], [][]Held[T]) {
	var leaves [3][][]float64
	var sums [3][]float64
	parts := []float64{0, 0, 0, rest.unattributed * scale, rest.unallocated * scale, rest.unrecorded * scale}
	held := make([][]Held[T], len(namespaces))
	for n, workloads := range namespaces {
		held[n] = make([]Held[T], len(workloads))
		for part := range leaves {
			values := make([]float64, len(workloads))
			for w, u := range workloads {
				values[w] = [...]float64{u.busy, u.idle, u.unmeasured}[part] * scale
			}
			leaves[part], sums[part] = append(leaves[part], values), append(sums[part], sum(values))
			parts[part] += sum(values)
		}
	}
	total := T(math.Round(sum(parts)))
	top := apportion(total, parts)
	for part := range leaves {
		for n, ofNamespace := range apportion(top[part], sums[part]) {
			for w, value := range apportion(ofNamespace, leaves[part][n]) {
				h := &held[n][w]
				*[...]*T{&h.Busy, &h.Idle, &h.Unmeasured}[part] = value
				h.Total += value
			}
		}
	}
	return Whole[T]{top[0], top[1], top[2], top[3], top[4], top[5], total}, held
}

func sum(values []float64) (total float64) {
	for _, value := range values {
		total += value
	}
	return total
}

func (h Held[T]) plus(other Held[T]) Held[T] {
	return Held[T]{h.Busy + other.Busy, h.Idle + other.Idle, h.Unmeasured + other.Unmeasured, h.Total + other.Total}
}
