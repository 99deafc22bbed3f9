package fleet

// SchedulerName is that of Kerf's scheduler in a pod's spec.
const SchedulerName = "kerf-scheduler"

// The pod annotations that both the scheduler and consolidation read.
const (
	// PlacementAnnotation is "pack", the default, or "spread".
	PlacementAnnotation = "kerf.dev/placement"
	// DeadlineAnnotation is the time by which a pod should have finished.
	DeadlineAnnotation = "kerf.dev/deadline"
)
