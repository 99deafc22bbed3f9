package replay

import "github.com/kerf-gpu/kerf/internal/placement"

// Report is the result of a replay. Its figures are means over the seeds.
type Report struct {
	Options
	Nodes int `json:"nodes"`
	GPUs  int `json:"gpus"`
	Figures
	PerSeed []Seed `json:"perSeed"`
}

// Seed is the result of one seed.
type Seed struct {
	Seed int `json:"seed"`
	Figures
	// Assignments lists the placed pods of a replay as is.
	Assignments []Assignment `json:"assignments,omitempty"`
}

// Figures describe the cluster at the end, or under churn its average over
// time. A percentage of what nobody requested is left out.
type Figures struct {
	// AllocatedPercent is GPU held over GPU capacity.
	AllocatedPercent float64 `json:"allocatedPercent"`
	// AcceptedPercent is GPU placed over GPU requested.
	AcceptedPercent *float64 `json:"acceptedPercent,omitempty"`
	// MultiGPUPlacedPercent is the same for pods of several whole GPUs.
	MultiGPUPlacedPercent *float64 `json:"multiGPUPlacedPercent,omitempty"`

	RequestedPods float64 `json:"requestedPods"`
	PlacedPods    float64 `json:"placedPods"`
	NodesUsed     float64 `json:"nodesUsed"`
	GPUsUsed      float64 `json:"gpusUsed"`
	// FewestNodes is how many nodes it takes for their GPUs to add up to what is held.
	FewestNodes float64 `json:"fewestNodes"`
	// Evictions is set if the replay consolidates.
	Evictions *float64 `json:"evictions,omitempty"`
	// NodeHours is how long nodes were on, in all, in the hours that are measured. It is set if the replay autoscales.
	NodeHours *float64 `json:"nodeHours,omitempty"`
	// WaitSeconds is then a placed pod's mean time to get a node and start, with its restarts.
	WaitSeconds *float64  `json:"waitSeconds,omitempty"`
	Profiles    []Profile `json:"profiles,omitempty"`
}

// Profile is how the requests for one MIG profile fared.
type Profile struct {
	Name            string  `json:"name"`
	AcceptedPercent float64 `json:"acceptedPercent"`
}

// Assignment is where a pod went.
type Assignment struct {
	Pod     string   `json:"pod"`
	Node    string   `json:"node"`
	Devices []Device `json:"devices,omitempty"`
}

// Device is a GPU by its index on the node, and for a partition its first slice.
type Device struct {
	GPU            int  `json:"gpu"`
	PlacementStart *int `json:"placementStart,omitempty"`
}

func newAssignment(p pod, n node, picks []placement.Pick) Assignment {
	a := Assignment{Pod: p.name, Node: n.name}
	for _, pick := range picks {
		device := Device{GPU: pick.GPU}
		if partition, is := PartitionOf(pick); is {
			device.PlacementStart = &partition.Start
		}
		a.Devices = append(a.Devices, device)
	}
	return a
}

// Accepted returns the percentage of a profile that was placed, or nil if nobody requested it.
func (f Figures) Accepted(profile string) *float64 {
	for _, p := range f.Profiles {
		if p.Name == profile {
			return &p.AcceptedPercent
		}
	}
	return nil
}

func newReport(t *Trace, o Options, seeds []Seed) *Report {
	mean := func(figure func(Figures) *float64) *float64 {
		var sum, count float64
		for _, seed := range seeds {
			if value := figure(seed.Figures); value != nil {
				sum, count = sum+*value, count+1
			}
		}
		if count == 0 {
			return nil
		}
		return new(sum / count)
	}
	r := &Report{Options: o, Nodes: len(t.nodes), GPUs: t.capacity() / placement.Whole, PerSeed: seeds, Figures: Figures{
		AllocatedPercent:      *mean(func(f Figures) *float64 { return &f.AllocatedPercent }),
		AcceptedPercent:       mean(func(f Figures) *float64 { return f.AcceptedPercent }),
		MultiGPUPlacedPercent: mean(func(f Figures) *float64 { return f.MultiGPUPlacedPercent }),
		RequestedPods:         *mean(func(f Figures) *float64 { return &f.RequestedPods }),
		PlacedPods:            *mean(func(f Figures) *float64 { return &f.PlacedPods }),
		NodesUsed:             *mean(func(f Figures) *float64 { return &f.NodesUsed }),
		GPUsUsed:              *mean(func(f Figures) *float64 { return &f.GPUsUsed }),
		FewestNodes:           *mean(func(f Figures) *float64 { return &f.FewestNodes }),
		Evictions:             mean(func(f Figures) *float64 { return f.Evictions }),
		NodeHours:             mean(func(f Figures) *float64 { return f.NodeHours }),
		WaitSeconds:           mean(func(f Figures) *float64 { return f.WaitSeconds }),
	}}
	for _, profile := range h100.Profiles {
		if percent := mean(func(f Figures) *float64 { return f.Accepted(profile.Name) }); percent != nil {
			r.Profiles = append(r.Profiles, Profile{Name: profile.Name, AcceptedPercent: *percent})
		}
	}
	return r
}
