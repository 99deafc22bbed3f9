package assess

import (
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/cost"
	"github.com/kerf-gpu/kerf/internal/cli/history"
)

// Report is the result of kerf assess.
type Report struct {
	Cluster string    `json:"cluster"`
	Time    time.Time `json:"time"`
	// Currency is as the price list writes it, if it does.
	Currency string `json:"currency,omitempty"`

	Today  Plan `json:"today"`
	Packed Plan `json:"packed"`
	// RightSized and Use need metrics.
	RightSized *Plan `json:"rightSized,omitempty"`
	Use        *Use  `json:"use,omitempty"`

	Boards []Board `json:"boards"`
	// Waste has the workloads that waste most, from the worst.
	Waste   []Workload `json:"waste,omitempty"`
	Waiting Waiting    `json:"waiting"`
	Kept    []Kept     `json:"kept,omitempty"`

	Assumptions []string `json:"assumptions"`
	// Warnings say what could not be learnt.
	Warnings []string `json:"warnings,omitempty"`
}

// Plan is a place for every pod.
type Plan struct {
	// Nodes are the GPU nodes that it needs, and GPUs all of theirs.
	Nodes         int     `json:"nodes"`
	GPUs          int     `json:"gpus"`
	AllocatedGPUs float64 `json:"allocatedGPUs"`
	// The money leaves out nodes without a price, and is absent if none has one.
	CostPerMonth  *cost.Money `json:"costPerMonth,omitempty"`
	SavedPerMonth *cost.Money `json:"savedPerMonth,omitempty"`
	// FreedNodes are today's nodes that it does without.
	FreedNodes []string `json:"freedNodes,omitempty"`
	// PodsToOtherNodes are pods without GPUs that it puts on nodes without GPUs.
	PodsToOtherNodes int `json:"podsToOtherNodes,omitempty"`
}

// Use is what the metrics say of today's GPUs.
type Use struct {
	Start time.Time `json:"start"`
	End   time.Time `json:"end"`
	// MeasuredGPUs and UnknownGPUs add up to today's.
	MeasuredGPUs int `json:"measuredGPUs"`
	UnknownGPUs  int `json:"unknownGPUs"`
	// WorkingGPUs is the measured ones' mean work, in fully busy GPUs. IdleGPUs did next to none.
	WorkingGPUs float64 `json:"workingGPUs"`
	IdleGPUs    int     `json:"idleGPUs"`
	// ResizedPods are smaller when right-sized. The other pods with GPUs keep their size.
	ResizedPods int `json:"resizedPods"`
	KeptPods    int `json:"keptPods"`
}

// Board is the nodes that have one product.
type Board struct {
	Product       string  `json:"product"`
	GPUs          int     `json:"gpus"`
	AllocatedGPUs float64 `json:"allocatedGPUs"`
	Nodes         int     `json:"nodes"`
	PackedNodes   int     `json:"packedNodes"`
	// RightSizedNodes needs metrics.
	RightSizedNodes *int `json:"rightSizedNodes,omitempty"`
	// PricePerGPUHour is the mean of those that have one.
	PricePerGPUHour *float64 `json:"pricePerGPUHour,omitempty"`
}

// Workload holds GPUs now, and has metrics.
type Workload struct {
	history.Object
	Pods          int     `json:"pods"`
	AllocatedGPUs float64 `json:"allocatedGPUs"`
	// WorkingGPUs and WastedGPUs divide the allocated ones as its history does.
	WorkingGPUs     float64     `json:"workingGPUs"`
	WastedGPUs      float64     `json:"wastedGPUs"`
	WastedPerMonth  *cost.Money `json:"wastedPerMonth,omitempty"`
	PeakMemoryBytes int64       `json:"peakMemoryBytes"`
	// RightSizedGPUs is what its pods hold in the right-sized plan, and Advice says why.
	RightSizedGPUs float64 `json:"rightSizedGPUs"`
	Advice         string  `json:"advice"`
}

// Kept are nodes that stay as they are in every plan.
type Kept struct {
	Reason KeptReason `json:"reason"`
	Nodes  []string   `json:"nodes"`
}

// Step is a plan with its name.
type Step struct {
	Name string
	Plan
}

// Steps lists the plans, from today's to the best.
func (r *Report) Steps() []Step {
	steps := []Step{{"Today", r.Today}, {"Packed", r.Packed}}
	if r.RightSized != nil {
		steps = append(steps, Step{"Packed and right-sized", *r.RightSized})
	}
	return steps
}

// Best is the plan that goes furthest.
func (r *Report) Best() Plan {
	if r.RightSized != nil {
		return *r.RightSized
	}
	return r.Packed
}
