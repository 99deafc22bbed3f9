package placement

// Capacities is the most that a shareable device can have.
const Capacities = 3

// After its capacities, a share has two figures for the term that its fellows
// must agree on. They add up like the others, so a GPU knows its term for just
// as long as it has a sharer with one.
const (
	termCount = Capacities + iota
	termSum
)

// Terms sums up the terms of some shares. Each is a hash, so that the sum of
// different ones is no multiple of any.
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
