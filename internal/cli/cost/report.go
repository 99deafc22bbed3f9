// Package cost does the work of kerf cost: it prices the GPU time that Kerf's counters
// in a Prometheus record, and divides it among namespaces and workloads without
// losing a cent. A walker reads the window in steps, a meter for each GPU turns its
// counters into time, and an accumulator prices that and adds it up by pod.
package cost

import "time"

// Report is what a window of time cost. It is also the JSON output.
type Report struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// Namespace narrows Namespaces and Outcomes. The rest is always the whole fleet's.
	Namespace   string      `json:"namespace,omitempty"`
	PriceSource PriceSource `json:"priceSource,omitempty"`
	// Currency is the sign or code that the price list has, if any.
	Currency string `json:"currency,omitempty"`

	Fleet Fleet `json:"fleet"`
	// Namespaces and their workloads are sorted, dearest first.
	Namespaces []Namespace `json:"namespaces"`
	// Quotas divides the same bills by GPUQuota, if that was asked for.
	Quotas []Quota `json:"quotas,omitzero"`
	// Unrecorded divides the fleet's unrecorded time by node, longest first.
	Unrecorded []Unrecorded `json:"unrecorded"`
	Timeline   []Point      `json:"timeline"`
	Gaps       []Gap        `json:"gaps"`
	Unpriced   []Unpriced   `json:"unpriced"`
	Outcomes   *Leftovers   `json:"outcomes,omitempty"`
	// Warnings are sentences. They may quote users' text.
	Warnings []string `json:"warnings"`
}

// PriceSource says where prices came from.
type PriceSource string

// The sources of prices.
const (
	FromPriceList PriceSource = "priceList"
	FromOpenCost  PriceSource = "openCost"
)

// Fleet is all the GPUs that the plugins or the controller saw in the window.
type Fleet struct {
	GPUs     int          `json:"gpus"`
	GPUHours Whole[Hours] `json:"gpuHours"`
	// GPUCost is nil if no GPU has a price.
	GPUCost *Whole[Money] `json:"gpuCost,omitempty"`
}

// Whole divides all of the GPUs' time or cost. The parts add up to Total.
type Whole[T Hours | Money] struct {
	Busy T `json:"busy"`
	// Idle is held, but idle.
	Idle T `json:"idle"`
	// Unmeasured is held while the hardware gave no utilisation.
	Unmeasured T `json:"unmeasured"`
	// Unattributed is held by claims that Prometheus never saw.
	Unattributed T `json:"unattributed"`
	Unallocated  T `json:"unallocated"`
	// Unrecorded is when the GPUs existed, and no plugin's count reached Prometheus.
	Unrecorded T `json:"unrecorded"`
	Total      T `json:"total"`
}

// Held divides the time or cost of claims. The parts add up to Total.
type Held[T Hours | Money] struct {
	Busy       T `json:"busy"`
	Idle       T `json:"idle"`
	Unmeasured T `json:"unmeasured"`
	Total      T `json:"total"`
}

// Bill is what a namespace or a workload used.
type Bill struct {
	GPUHours Held[Hours] `json:"gpuHours"`
	// UnpricedGPUHours are in GPUHours, but not in any cost.
	UnpricedGPUHours Hours `json:"unpricedGPUHours,omitempty"`
	// GPUCost is nil if none of its GPUs has a price.
	GPUCost *Held[Money] `json:"gpuCost,omitempty"`
	// CPUCost and MemoryCost are nil unless OpenCost gave them.
	CPUCost    *Money `json:"cpuCost,omitempty"`
	MemoryCost *Money `json:"memoryCost,omitempty"`
	// TotalCost is the sum of those of the three that are known, and nil if none is.
	TotalCost *Money `json:"totalCost,omitempty"`
}

// Namespace is the sum of its workloads.
type Namespace struct {
	Name string `json:"name"`
	Bill
	Workloads []Workload `json:"workloads"`
}

// Quota is the sum of its namespaces. Its name is a GPUQuota's, those of several joined by +, or NoQuota.
type Quota struct {
	Name string `json:"name"`
	Bill
	Namespaces []QuotaNamespace `json:"namespaces"`
}

// QuotaNamespace is what a namespace used while it was under a quota.
type QuotaNamespace struct {
	Name string `json:"name"`
	Bill
}

// Unrecorded is the time of one node's GPUs that is in the fleet's total, and in no workload's.
type Unrecorded struct {
	Node     string `json:"node"`
	GPUHours Hours  `json:"gpuHours"`
}

// Workload is the topmost known owner of pods, or else a Pod or a ResourceClaim.
type Workload struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	Bill
	// HeldInGap says that it held a GPU at the edge of a long, uncounted gap. Its hours and costs are then lower bounds.
	HeldInGap bool `json:"heldInGap,omitempty"`
	// Outcomes is nil unless the file of outcomes names the workload.
	Outcomes *Results `json:"outcomes,omitempty"`
}

// Results counts a workload's rows in the window. Each row is in one count.
type Results struct {
	Verified   int `json:"verified"`
	Failed     int `json:"failed"`
	Late       int `json:"late"`
	Duplicates int `json:"duplicates"`
	// CostPerVerified is nil if none is verified, or some of the workload's time has no price.
	CostPerVerified *float64 `json:"costPerVerified,omitempty"`
}

// Leftovers counts the rows of the file of outcomes that are in no workload's results.
type Leftovers struct {
	Rows          int `json:"rows"`
	OutsideWindow int `json:"outsideWindow"`
	// InGaps finished while no GPU's time was counted, so their cost is unknown.
	InGaps          int         `json:"inGaps"`
	Unfinished      int         `json:"unfinished"`
	OtherNamespaces int         `json:"otherNamespaces"`
	Unmatched       []Unmatched `json:"unmatched"`
}

// Unmatched is a name that fits no workload, or several.
type Unmatched struct {
	Workload   string   `json:"workload"`
	Rows       int      `json:"rows"`
	Candidates []string `json:"candidates"`
}

// Point is the fleet's mean, in GPUs, over the step that ends at Time. In a gap it has only its time.
type Point struct {
	Time          time.Time `json:"time"`
	TotalGPUs     *float64  `json:"totalGPUs,omitempty"`
	AllocatedGPUs *float64  `json:"allocatedGPUs,omitempty"`
	// BusyGPUs is also nil if none of what was allocated could be measured.
	BusyGPUs *float64 `json:"busyGPUs,omitempty"`
}

// Gap is a time for which some GPUs have no samples. Overlapping ones of one kind are merged.
type Gap struct {
	Kind     GapKind   `json:"kind"`
	Start    time.Time `json:"start"`
	End      time.Time `json:"end"`
	GPUs     int       `json:"gpus"`
	GPUHours Hours     `json:"gpuHours"`
	Nodes    []string  `json:"nodes"`
}

// GapKind says what is known of a gap. Only a Bridged gap's time is in the workloads' figures.
// That of the others is unrecorded, as far as the GPUs are known to have existed.
type GapKind string

// The kinds of gaps.
const (
	BeforeFirstSample GapKind = "beforeFirstSample"
	AfterLastSample   GapKind = "afterLastSample"
	Restart           GapKind = "restart"
	Bridged           GapKind = "bridged"
)

// Meaning explains the kind in a few words.
func (k GapKind) Meaning() string {
	switch k {
	case BeforeFirstSample:
		return "no use known: a new node, an outage, or beyond what Prometheus keeps"
	case AfterLastSample:
		return "no use known: the node left, or is no longer scraped"
	case Restart:
		return "no use known: the plugin was down, or restarted before a scrape"
	}
	return "counted: not scraped, but the plugin's counters ran on"
}

// Unpriced is the time of one model's GPUs that has no price.
type Unpriced struct {
	Model    string   `json:"model,omitempty"`
	GPUHours Hours    `json:"gpuHours"`
	Nodes    []string `json:"nodes"`
}
