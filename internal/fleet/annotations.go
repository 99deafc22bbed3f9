package fleet

// The pod annotations that both the scheduler and consolidation read.
const (
	// PlacementAnnotation is "pack", the default, or "spread".
	PlacementAnnotation = "kerf.dev/placement"
	// DeadlineAnnotation is the time by which a pod should have finished.
	DeadlineAnnotation = "kerf.dev/deadline"
)
