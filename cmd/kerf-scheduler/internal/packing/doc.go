// Package packing holds the plugins that kerf-scheduler adds to kube-scheduler.
//
// The main one, Kerf, chooses a pod's node, GPUs and partitions together, so that
// large partitions and whole GPUs stay free. It wraps Kubernetes' DynamicResources
// plugin, called "upstream" here, which still validates every claim and writes
// every allocation. On the fast path, package placement picks the devices. A pod
// or node that placement cannot judge takes upstream's path, where upstream's
// allocator searches by itself.
//
// The scheduler calls the extension points in this order:
//
//  1. PreEnqueue (queue.go) keeps parked pods out of the queue, and gives each
//     other pod a round, so that namespaces take turns (rounds.go).
//  2. QueueSort (Less in queue.go) orders pods by priority, round, deadline
//     (deadline.go) and arrival.
//  3. PreFilter (prefilter.go) does most of the work. It reads what the pod asks
//     for (demand.go), sets devices aside for nominated pods (nominees.go) and for
//     pods that consolidation is moving (bookings.go, replacement.go), and gives
//     each node a cost (rating.go). The result is an attempt (attempt.go). The pod
//     may also be sent back, to let a more urgent one go first (yield.go).
//  4. Filter (filter.go) passes the nodes that have room. Where the cost does not
//     settle that, it searches the node (search.go).
//  5. PostFilter runs only if no node passed. Kerf's explains why (postfilter.go).
//     Then the plugin KerfPreemption chooses victims (preemption.go,
//     victim_sets.go). It calls RemovePod and AddPod (removed_pods.go), and Filter
//     again, to see whose claims (allocated_claims.go) would make room. A pod whose
//     victims are gone waits a moment before it takes more (second_look.go).
//  6. PreScore and Score (score.go) rank the nodes by cost. The plugin KerfMoves
//     (replacement.go) sends a moved pod to the node that is booked for it, and
//     keeps other pods off a node that is being emptied.
//  7. Reserve (reserve.go) shows upstream only the picked devices (overlay.go) and
//     has it allocate them.
//  8. Permit has a gang's members wait for each other. PreBind is upstream's.
//
// A gang's members go through the same points, whichever marker joins them. The first
// to reach PreFilter (gang_member.go) plans for all (gang_plan.go, gang_shapes.go,
// gang_limit.go), and books their seats (gang_seats.go) in a ledger (gang_ledger.go).
// Each then makes its attempt on its own node alone, and waits at Permit
// (gang_permit.go). If there is no plan, KerfPreemption chooses victims for the whole
// gang (gang_preemption.go, gang_victims.go), or keeps seats as pods end
// (gang_hold.go). gang_upkeep.go ends what has run out, and what a restart has cut short.
//
// GPUQuotas (quotas.go) bear on two of these. PreFilter leaves a pod only what its
// quotas have room for (accounts.go). Preemption first takes borrowed GPUs back
// (reclaim.go), and takes none that are guaranteed (guarantees.go).
//
// One costly pod must not hold up the others, so each attempt has a time budget
// (budget.go). A pod that exceeds it is parked, which means kept out of the queue
// for a while (parking.go), and its namespace is throttled (throttle.go).
//
// Each preempted pod is logged, and at -v=3 each placement (logs.go).
package packing
