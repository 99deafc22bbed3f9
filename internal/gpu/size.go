package gpu

// WholeRoom is the room of a GPU, in the thousandths that placement counts.
const WholeRoom = 1000

// MostComputeSlices is how many the boards with the finest partitions have.
const MostComputeSlices = 7

// Slices measure a MIG partition, or all of a GPU. A compute instance of a split
// partition has a part of the partition's, so they need not be whole numbers.
//
// A partition has two sizes, which answer different questions. Its Room is what
// it keeps from others, and placement packs by that. Its Charge is what it gives
// its claim, and status, cost and the usage metrics count that. They differ
// because an A100 has eight memory slices but seven of compute: a 3g.20gb and a
// 4g.20gb each take half of the room, but are charged 0.46 and 0.54 of the GPU.
type Slices struct{ Compute, Memory float64 }

// Room is the part of a GPU, out of WholeRoom, where no other partition can go.
// Only memory slices count, since placements are laid out along those.
func (s Slices) Room(whole Slices) int {
	return int(WholeRoom * s.Memory / whole.Memory)
}

// Charge is the part of a GPU, from 0 to 1, that a claim pays for: the mean of
// its parts of the compute and the memory.
func (s Slices) Charge(whole Slices) float64 {
	return s.grant(whole).Fraction()
}

func (s Slices) grant(whole Slices) Grant {
	return Grant{Compute: s.Compute / whole.Compute, Memory: s.Memory / whole.Memory}
}
