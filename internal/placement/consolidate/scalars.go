package consolidate

import "maps"

// Resource is Kubernetes' name for something that a node has an amount of.
type Resource string

// PodSlots is the resource of which each pod takes one.
const PodSlots Resource = "pods"

// Scalars are amounts of the resources that placement does not weigh: all but
// CPU, memory and Kerf's GPUs. One that is missing is zero.
type Scalars map[Resource]int64

// lacks gives the first resource by name that there is too little of, or none.
func (s Scalars) lacks(demand Scalars) (short Resource) {
	for resource, amount := range demand {
		if amount > 0 && amount > s[resource] && (short == "" || resource < short) {
			short = resource
		}
	}
	return short
}

// serves says how many times a demand can be met, up to most.
func (s Scalars) serves(demand Scalars, most int) int {
	for resource, amount := range demand {
		if amount > 0 {
			most = int(min(int64(most), max(0, s[resource]/amount)))
		}
	}
	return most
}

// plus returns s with a demand added so many times. It changes neither.
func (s Scalars) plus(demand Scalars, times int64) Scalars {
	if len(demand) == 0 {
		return s
	}
	sum := Scalars{}
	maps.Copy(sum, s)
	for resource, amount := range demand {
		sum[resource] += times * amount
	}
	return sum
}
