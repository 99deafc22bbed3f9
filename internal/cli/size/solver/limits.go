package solver

import (
	"cmp"
	"math/big"
	"slices"
)

// A limit says that on one GPU, the weights of the replicas add up to no more
// than the capacity. On an A100, one limit is that of seven compute slices.
type limit struct {
	weights  []int
	capacity int
}

// limits are the facets of the convex hull of a board's patterns. Replicas that
// fit on n GPUs are within n times each. For the known boards the converse holds too.
type limits []limit

// usage returns what replicas take of each limit.
func (ls limits) usage(all ...Counts) []int {
	usage := make([]int, len(ls))
	for _, counts := range all {
		for i, l := range ls {
			usage[i] += dot(l.weights, counts)
		}
	}
	return usage
}

// gpus returns the fewest that have room for a usage.
func (ls limits) gpus(usage []int) (gpus int) {
	for i, l := range ls {
		gpus = max(gpus, (usage[i]+l.capacity-1)/l.capacity)
	}
	return gpus
}

// withoutOutdone takes from a service each size in whose place replicas of another give as much.
func (ls limits) withoutOutdone(s Service) Service {
	s.Rates = slices.Clone(s.Rates)
	for _, size := range s.sizes() {
		for _, other := range s.sizes() {
			n := s.replicas(other, min(s.Rates[size], s.Need))
			if other != size && !slices.ContainsFunc(ls, func(l limit) bool { return n*l.weights[other] > l.weights[size] }) {
				s.Rates[size] = 0
				break
			}
		}
	}
	return s
}

// face is a limit of a growing hull, with a bit for each of the points that lie on it.
type face struct {
	limit
	points *big.Int
}

func (f face) slack(pattern Counts) int { return f.capacity - dot(f.weights, pattern) }

// limitsOf uses the double description method. It begins with the hull of the
// empty GPU and of each size alone, which are the points numbered up to sizes.
func limitsOf(patterns []Counts) limits {
	sizes := len(patterns[0])
	ones := slices.Repeat([]int{1}, sizes)
	allBut := func(point int) *big.Int { return big.NewInt(1<<(sizes+1) - 1 - 1<<point) }
	faces := []face{{limit{ones, 1}, allBut(sizes)}}
	for size := range sizes {
		weights := make([]int, sizes)
		weights[size] = -1
		faces = append(faces, face{limit{weights, 0}, allBut(size)})
	}
	point := sizes
	// The fullest go first, since most others then lie inside.
	for _, pattern := range slices.SortedStableFunc(slices.Values(patterns), func(a, b Counts) int { return cmp.Compare(dot(ones, b), dot(ones, a)) }) {
		if slices.ContainsFunc(faces, func(f face) bool { return f.slack(pattern) < 0 }) {
			point++
			faces = extend(faces, pattern, point)
		}
	}
	var ls limits
	for _, f := range faces {
		// The others say that a count is not negative.
		if f.capacity > 0 {
			ls = append(ls, f.limit)
		}
	}
	return ls
}

// extend returns the faces of the hull once it includes a pattern.
func extend(faces []face, pattern Counts, point int) (next []face) {
	var shared, scratch big.Int
	for i, kept := range faces {
		inside := kept.slack(pattern)
		if inside == 0 {
			next = append(next, face{kept.limit, new(big.Int).SetBit(kept.points, point, 1)})
		}
		if inside <= 0 {
			continue
		}
		next = append(next, faces[i])
		for _, broken := range faces {
			outside := -broken.slack(pattern)
			if outside <= 0 {
				continue
			}
			// Two faces meet in a ridge if no third has all the points that they share.
			shared.And(kept.points, broken.points)
			if !slices.ContainsFunc(faces, func(f face) bool {
				return f.points != kept.points && f.points != broken.points && scratch.AndNot(&shared, f.points).Sign() == 0
			}) {
				next = append(next, face{combine(kept.limit, outside, broken.limit, inside), new(big.Int).SetBit(&shared, point, 1)})
			}
		}
	}
	return next
}

// combine adds up multiples of two limits, in lowest terms.
func combine(a limit, timesA int, b limit, timesB int) limit {
	sum := limit{make([]int, len(a.weights)), a.capacity*timesA + b.capacity*timesB}
	divisor := sum.capacity
	for size := range sum.weights {
		sum.weights[size] = a.weights[size]*timesA + b.weights[size]*timesB
		for rest := max(sum.weights[size], -sum.weights[size]); rest != 0; {
			divisor, rest = rest, divisor%rest
		}
	}
	for size := range sum.weights {
		sum.weights[size] /= divisor
	}
	sum.capacity /= divisor
	return sum
}
