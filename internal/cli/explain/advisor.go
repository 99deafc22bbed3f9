// Package explain works out whether claims, pods and workloads fit on a cluster's GPUs, and why not. The
// command line runs it for kerf explain and kerf devices. Nothing here is safe for concurrent use.
//
// A [Cluster] is read once. Each object to explain becomes a [Demand], and Cluster.explain puts the demands
// through the checks. A new check goes with those of its kind:
//
//   - what a size becomes: sizes.go;
//   - what the API server or Kerf's admission would refuse: validate.go, dryrun.go and quota.go;
//   - which nodes a pod may use: node_rules.go and resources.go;
//   - which devices pass each test of a request: trace.go;
//   - whether the requests fit on one node: fit.go and gpu_quota.go, and together.go for several pods at once;
//   - whether a gang fits, which replaces its members' own verdicts: gang.go, and the files named after it;
//   - what keeps an existing pod from running: pod.go, bound.go and held.go;
//   - what a verdict leaves out: unchecked.go.
//
// Guessing what the author meant, and searching for a change that would fit, belong in package advice.
// That imports this one, which reaches it only through [Advisor].
package explain

import "context"

// Advisor adds mistakes, fixes and notes to what this package has concluded. It never changes a verdict.
// Package advice implements it. It learns about the cluster from these methods, of which none changes it:
//
//   - Trace, Filter, ValuesOf, KeysOf and Samples say which devices match, and what they have;
//   - CheckFit and Refusals say whether changed claims would fit, and be admitted;
//   - Resized says what claims another size would make;
//   - ExcludedOnlyBy, EligibleWith and InTheWay say where else there is room, or could be.
type Advisor interface {
	// Advise is called for each demand once it has its verdict on room. ctx limits the search.
	Advise(ctx context.Context, d *Demand)
	// AdviseOnScheduler is called for a pod whose scheduler cannot see Kerf's GPUs, before its verdict says so.
	AdviseOnScheduler(d *Demand)
	// AdviseOnQuery is called for a query of devices, which is given as a request and its nodes.
	AdviseOnQuery(l *Listing, req ExactRequest, nodes []*Node)
}
