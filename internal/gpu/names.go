package gpu

// The capacities of a shared device. The others have only memory.
const (
	SharesCapacity  = "shares"
	MemoryCapacity  = "memory"
	ComputeCapacity = "compute"
)
