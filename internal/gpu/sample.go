package gpu

import "time"

// Figure is a measurement. The zero value is one that the hardware did not give.
type Figure struct {
	Value float64
	Known bool
}

// Measured returns a known figure.
func Measured(value float64) Figure {
	return Figure{Value: value, Known: true}
}

// Times scales a figure.
func (f Figure) Times(factor float64) Figure {
	return Figure{Value: f.Value * factor, Known: f.Known}
}

// Plus is known only if both figures are.
func (f Figure) Plus(other Figure) Figure {
	if !f.Known || !other.Known {
		return Figure{}
	}
	return Measured(f.Value + other.Value)
}

// Load is what a GPU, a partition or a process uses. Utilisations are from 0 to 1.
type Load struct {
	Utilization       Figure
	MemoryUtilization Figure
	MemoryBytes       Figure
}

// Plus adds two loads.
func (l Load) Plus(other Load) Load {
	return Load{l.Utilization.Plus(other.Utilization), l.MemoryUtilization.Plus(other.MemoryUtilization), l.MemoryBytes.Plus(other.MemoryBytes)}
}

// Activity is what GPM counted between two samples, from 0 to 1.
type Activity struct {
	Graphics, Tensor, DRAM Figure
}

// Sample is one reading of a GPU.
type Sample struct {
	// Start and End enclose the calls that made it.
	Start, End time.Time
	MIG        bool
	Load
	PowerWatts, TemperatureCelsius Figure
	// ReservedBytes is the driver's own memory, which is neither used nor free.
	ReservedBytes int64

	// Idle is the load of a process that does nothing, and so tells which
	// figures the GPU gives by process.
	Idle      Load
	Processes []Process
	// Instances has the activity of partitions, by instance ID.
	Instances map[int]Activity

	// The rest is read only on request.
	Activity                                       Activity
	Encoder, Decoder, EnergyJoules, ClockMegahertz Figure
}

// Process is one process's use of a GPU.
type Process struct {
	PID int
	// InstanceID and ComputeID mean something only with MIG on.
	InstanceID, ComputeID int
	Load
}

// SampleHistory is how far back the driver is sure to remember what processes
// did: it keeps 72 samples, and takes up to six a second.
const SampleHistory = 12 * time.Second

// Context is a process's presence on a GPU, or on one of its instances.
type Context struct {
	PID int
	// InstanceID is NoInstance with MIG off.
	InstanceID   int
	GraphicsOnly bool
	MemoryBytes  Figure
}

// NoInstance is the ID of no partition.
const NoInstance = -1
