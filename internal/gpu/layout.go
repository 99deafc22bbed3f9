package gpu

import "slices"

// Layout is what NVML reports of a GPU at one moment.
type Layout struct {
	// Minor numbers the GPU's device node. A mode change may alter it.
	Minor      int
	MIGEnabled bool
	// MIGPending is the mode that the GPU will take at its next reset.
	MIGPending bool
	Instances  []Instance
}

// Instance is a partition that exists: a GPU instance, in NVML's words.
type Instance struct {
	Partition
	ID int
	// Computes is empty for a half-built instance, which holds its slices but
	// can run nothing.
	Computes []ComputeInstance
}

// ComputeInstance is the part of an instance on which CUDA runs.
type ComputeInstance struct {
	ID              int
	UUID            string
	Slices          int
	Multiprocessors int64
	// Stamp changes, at the latest, when another instance takes this one's IDs.
	Stamp string
}

// Instance finds the GPU instance that was created for a partition.
func (l Layout) Instance(p Partition) (Instance, bool) {
	i := slices.IndexFunc(l.Instances, func(instance Instance) bool { return instance.Partition == p })
	if i < 0 {
		return Instance{}, false
	}
	return l.Instances[i], true
}

// Find returns the instance and the compute instance behind a MIG device.
func (l Layout) Find(d Device) (Instance, ComputeInstance, bool) {
	instance, _ := l.Instance(d.Partition)
	for _, compute := range instance.Computes {
		if d.Split && compute.ID == d.ComputeID || !d.Split && len(instance.Computes) == 1 {
			return instance, compute, true
		}
	}
	return Instance{}, ComputeInstance{}, false
}

// PartitionsOf returns the profile and placement of each instance.
func PartitionsOf(instances []Instance) []Partition {
	partitions := make([]Partition, len(instances))
	for i, instance := range instances {
		partitions[i] = instance.Partition
	}
	return partitions
}
