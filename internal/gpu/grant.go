package gpu

// WholeCompute is a GPU's compute, in the thousandths that shares ask for.
const WholeCompute = 1000

// Grant is how much of its GPU a device gives a claim.
type Grant struct {
	// Compute and Memory are parts of the GPU's, from 0 to 1.
	Compute, Memory float64
	MemoryBytes     int64
}

// Fraction is what a grant is charged (see Slices.Charge). Neither compute nor
// memory is ever given out twice, so a GPU's fractions add up to at most 1.
func (g Grant) Fraction() float64 {
	return (g.Compute + g.Memory) / 2
}

// Plus joins two grants on one GPU.
func (g Grant) Plus(other Grant) Grant {
	return Grant{g.Compute + other.Compute, g.Memory + other.Memory, g.MemoryBytes + other.MemoryBytes}
}

// Grant returns all that a device has. The layout matters only for a split partition.
func (g *GPU) Grant(d Device, layout Layout) Grant {
	if d.Form != MIG {
		return Grant{Compute: 1, Memory: 1, MemoryBytes: g.MemoryBytes}
	}
	profile, ok := g.Profile(d.Partition.ProfileID)
	if !ok {
		return Grant{}
	}
	whole := Slices{Compute: 1, Memory: 1}
	for _, p := range g.Profiles {
		whole = Slices{Compute: max(whole.Compute, float64(p.ComputeSlices)), Memory: max(whole.Memory, float64(p.Size))}
	}
	part := 1.0
	if _, compute, ok := layout.Find(d); ok && d.Split {
		part = float64(compute.Slices) / float64(profile.ComputeSlices)
	}
	grant := Slices{Compute: part * float64(profile.ComputeSlices), Memory: part * float64(profile.Size)}.grant(whole)
	grant.MemoryBytes = profile.MemoryBytes
	return grant
}

// Share returns the grant of a share. On a board that reports no memory, compute alone counts.
func (g *GPU) Share(thousandths, memoryBytes int64) Grant {
	compute := float64(thousandths) / WholeCompute
	if g.MemoryBytes == 0 {
		return Grant{Compute: compute, Memory: compute}
	}
	return Grant{Compute: compute, Memory: float64(memoryBytes) / float64(g.MemoryBytes), MemoryBytes: memoryBytes}
}
