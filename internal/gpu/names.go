package gpu

// FixedLayoutAttribute is true on a GPU and its partitions if its policy has a fixed layout, and otherwise absent.
const FixedLayoutAttribute = "fixedLayout"

// The capacities of a shared device. The others have only memory.
const (
	SharesCapacity  = "shares"
	MemoryCapacity  = "memory"
	ComputeCapacity = "compute"
)
