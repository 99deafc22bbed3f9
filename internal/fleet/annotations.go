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

// HoldsClaimsAnnotation marks a node on which Kerf, not an administrator, has
// set Cluster Autoscaler's scale-down-disabled, because the node holds claims.
const HoldsClaimsAnnotation = "kerf.dev/holds-claims"
