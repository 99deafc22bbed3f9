package explain

import "slices"

// Verdict says whether devices can be had.
type Verdict string

// The verdicts.
const (
	Fits       Verdict = "fits"
	DoesNotFit Verdict = "doesNotFit"
	// Allocated is a pod or claim that has its devices.
	Allocated Verdict = "allocated"
	// Failing is a pod or claim that was given devices and cannot use them, or a
	// workload that has such a pod or lacks some.
	Failing Verdict = "failing"
	// Unknown is given when time runs out, or a device plugin decides.
	Unknown Verdict = "unknown"
)

func worse(a, b Verdict) Verdict {
	order := []Verdict{Allocated, Fits, Unknown, Failing, DoesNotFit}
	return order[max(slices.Index(order, a), slices.Index(order, b))]
}

// Report is the answer about a pod, a claim or some files.
type Report struct {
	// Verdict is the worst of those below.
	Verdict Verdict `json:"verdict"`
	// Results has one for each object, which is judged alone, as one pod or claim, or with its gang.
	Results []*Result `json:"subjects"`
	// Together is there if files make several pods or claims, and each fits alone.
	Together *Together `json:"together,omitempty"`
}

func reportOf(demands ...*Demand) *Report {
	report := &Report{Verdict: Allocated}
	for _, d := range demands {
		report.Results, report.Verdict = append(report.Results, d.Result), worse(report.Verdict, d.Verdict)
	}
	return report
}

// Failed says whether something does not fit, or is kept from running.
func (r *Report) Failed() bool {
	return r.Verdict == DoesNotFit || r.Verdict == Failing || slices.ContainsFunc(r.Results, func(result *Result) bool { return len(result.Problems) > 0 })
}

// Result is the answer about one pod, workload, claim or template.
type Result struct {
	Kind      string  `json:"kind"`
	Namespace string  `json:"namespace"`
	Name      string  `json:"name"`
	Verdict   Verdict `json:"verdict"`
	// Node is one on which it fits, or that where it is.
	Node   string `json:"node,omitempty"`
	Reason string `json:"reason,omitempty"`
	// NodeRequested is what the controller said, if a node is on its way for a pod that does not fit.
	NodeRequested string `json:"nodeRequested,omitempty"`
	// Problems keep it from running, whatever room there is.
	Problems []string `json:"problems"`
	// Nodes counts those that the pod's own rules leave, if they exclude any.
	Nodes    []Step    `json:"nodes"`
	Requests []Request `json:"requests"`
	// Mistakes are likely ones, and a claim that fits may have them too.
	Mistakes []string `json:"slips"`
	// Fixes are alternatives. Each has been judged to fit.
	Fixes []Fix     `json:"fixes"`
	Holds []Holding `json:"holds"`
	Notes []string  `json:"notes"`
	// Unchecked is what could still keep it from running, and was not looked at.
	Unchecked []string `json:"unchecked,omitempty"`
	// Gang is set for a member of one, and for a workload unless a pod after it tells of the gang.
	Gang *Gang `json:"gang,omitempty"`
	// Pods is set for a workload of the cluster.
	Pods *PodCount `json:"pods,omitempty"`
}

// PodCount says how far a workload's pods have come.
type PodCount struct {
	Wanted  int `json:"wanted"`
	Created int `json:"created"`
	// Starting and Working have their devices, and nothing was found wrong with them.
	Starting int `json:"starting"`
	Working  int `json:"working"`
}

func (r *Result) addUnchecked(what string) {
	if !slices.Contains(r.Unchecked, what) {
		r.Unchecked = append(r.Unchecked, what)
	}
}

// fail adds a problem, and makes the verdict Failing unless it is worse already.
func (r *Result) fail(problem string) {
	if !slices.Contains(r.Problems, problem) {
		r.Problems = append(r.Problems, problem)
	}
	if r.Verdict != DoesNotFit {
		r.Verdict = Failing
	}
}

func newResult(kind, namespace, name string) *Result {
	return &Result{
		Kind: kind, Namespace: namespace, Name: name,
		Problems: []string{}, Nodes: []Step{}, Requests: []Request{}, Mistakes: []string{}, Fixes: []Fix{}, Holds: []Holding{}, Notes: []string{},
	}
}

// Request is one of a claim's, or an alternative of one.
type Request struct {
	// Claim is a claim, its template, or an extended resource.
	Claim string `json:"claim"`
	Name  string `json:"name,omitempty"`
	// Count is absent for allocationMode All.
	Count int64 `json:"count,omitempty"`
	// Steps is empty for another driver's class.
	Steps []Step `json:"steps"`
}

// StepKind says what a step tests.
type StepKind string

// The kinds of step, in their order.
const (
	AllStep      StepKind = "all"
	NodeStep     StepKind = "node"
	ClassStep    StepKind = "class"
	ClauseStep   StepKind = "clause"
	ConfigStep   StepKind = "config"
	TaintStep    StepKind = "taints"
	CapacityStep StepKind = "capacity"
	FreeStep     StepKind = "free"
)

// Step is a test, and how many devices or nodes pass it and all before it.
type Step struct {
	Kind StepKind `json:"kind"`
	Text string   `json:"text"`
	Left int      `json:"left"`
	// Error is set if an expression does not compile, or fails on a device.
	Error string `json:"error,omitempty"`
}

// Fix is what would make an object fit.
type Fix struct {
	Summary string   `json:"summary"`
	Node    string   `json:"node"`
	Changes []Change `json:"changes"`
	// Move lists the holders that would have to leave the node.
	Move []Holding `json:"move"`
}

// Change gives a field a new value.
type Change struct {
	// Claim is empty for a field of the pod's spec.
	Claim   string `json:"claim"`
	Request string `json:"request,omitempty"`
	Field   string `json:"field"`
	// Value is an expression or YAML. It is absent if the field is to be removed.
	Value string `json:"value,omitempty"`
}

// Holding is a device that a claim has.
type Holding struct {
	Namespace string   `json:"namespace"`
	Claim     string   `json:"claim"`
	Pods      []string `json:"pods"`
	// Pool is named after the node.
	Pool   string `json:"pool"`
	Device string `json:"device"`
	// Share is what it takes of a shared device's capacities.
	Share Amounts `json:"share,omitempty"`
}

// Together is the verdict on all pods and claims of some files at once.
type Together struct {
	Verdict Verdict `json:"verdict"`
	Wanted  int     `json:"wanted"`
	Placed  int     `json:"placed"`
	// Short lists the objects that got fewer than they wanted.
	Short []Shortfall `json:"short"`
}

// Shortfall is an object of which not all replicas were placed.
type Shortfall struct {
	// Index is that of the object among the report's results.
	Index  int    `json:"subject"`
	Wanted int    `json:"wanted"`
	Placed int    `json:"placed"`
	Reason string `json:"reason"`
}
