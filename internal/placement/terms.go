package placement

// Capacities is the most that a shareable device can have.
const Capacities = 3

// The sharers of a GPU must agree on one term: their time-slice interval or, under
// MPS, their tenant. So Amounts has two entries after the capacities: how many
// shares have a term, and the sum of those terms' hashes. With and Without add and
// subtract them like any amount, so a GPU forgets its term with its last sharer.
const (
	termCount = Capacities + iota
	termSum
)

// Terms are those two entries. Shares agree if their mean hash, Sum / Count, is the same.
type Terms struct{ Count, Sum int64 }

// On returns the amounts of shares that have some terms.
func (a Amounts) On(terms Terms) Amounts {
	a[termCount], a[termSum] = terms.Count, terms.Sum
	return a
}

// Terms undoes On.
func (a Amounts) Terms() Terms { return Terms{Count: a[termCount], Sum: a[termSum]} }

// Agrees says whether a share on some terms may join the GPU's.
func (g GPUState) Agrees(terms Terms) bool {
	held := g.taken.Terms()
	return held.Sum*terms.Count == terms.Sum*held.Count
}
