// Package history reads from Prometheus what each pod and GPU used in a window, and groups the
// pods into workloads. The series are Kerf's own (kerf.go), dcgm-exporter's (dcgm.go) or both.
package history

import (
	"cmp"
	"errors"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// UsualQuantile is the part of the time in which compute is at or below its usual figure.
const UsualQuantile = 0.95

// ErrNoSamples says that the Prometheus answered, and has no GPU's series in the window.
var ErrNoSamples = errors.New("no samples")

// Request says what to read.
type Request struct {
	Prometheus prom.Endpoint
	// Labels narrow all series, as to one cluster of several.
	Labels     map[string]string
	Start, End time.Time

	// The rest is optional. Namespace narrows the workloads, and not the GPUs.
	Namespace string
	// Live names owners, and tells which nodes share their GPUs.
	Live *Live
	// Progress is told the part that has been read, from 0 to 1.
	Progress func(done float64)
}

// Source is the program whose series were read.
type Source string

// The sources.
const (
	FromKerf Source = "kerf"
	FromDCGM Source = "dcgm-exporter"
)

// History is a window's use.
type History struct {
	Start, End time.Time
	// First and Last are when the samples begin and end. They are Start and End if those are near.
	First, Last time.Time
	Sources     []Source
	// GPUs are in the order of node and UUID, and Workloads in that of namespace, kind and name.
	GPUs      []GPU
	Workloads []Workload
	Warnings  []string

	byPod map[Object]int
}

// WorkloadOf returns nil for a pod without history.
func (h *History) WorkloadOf(namespace, pod string) *Workload {
	if i, ok := h.byPod[Object{namespace, KindPod, pod}]; ok {
		return &h.Workloads[i]
	}
	return nil
}

// Figures are what was used of one GPU.
type Figures struct {
	// Covered is for how long there were samples, which began at First and ended at Last. First is zero if they were too brief to tell.
	Covered     time.Duration
	First, Last time.Time
	// PeakMemoryBytes is the highest of all samples. A tenth of them are below LowMemoryBytes.
	PeakMemoryBytes, LowMemoryBytes int64
	// UsualCompute and MeanCompute are parts of a whole GPU, also on a partition. They count only if HasCompute.
	UsualCompute, MeanCompute float64
	HasCompute                bool
}

// extend widens First and Last to another's.
func (f *Figures) extend(other Figures) {
	if f.First.IsZero() || !other.First.IsZero() && other.First.Before(f.First) {
		f.First = other.First
	}
	if other.Last.After(f.Last) {
		f.Last = other.Last
	}
}

// BusyGPUHours is the work done.
func (f Figures) BusyGPUHours() float64 { return f.MeanCompute * f.Covered.Hours() }

// GPU is a physical one, held or not. With partitions, its peak and usual figures are estimates from theirs.
type GPU struct {
	UUID, Node string
	Board      Board
	Figures
	// HeldGPUHours is the time in which pods had it, weighed by their parts.
	HeldGPUHours float64

	kerfsNode string
	// partitioned says that dcgm-exporter showed partitions of it.
	partitioned bool
}

// Use is one pod's time on one device.
type Use struct {
	Pod, Node, UUID string
	Board           Board
	Form            gpu.Form
	// Profile is a partition's.
	Profile string
	// Grant is what the device gave. Pods that had one claim or time-sliced GPU together each have a part of it.
	Grant gpu.Grant
	Figures
	// Saturated says that the device was usually fully busy, so the pod may have wanted more.
	Saturated bool
	// Unattributed says that the figures are those of a device that other pods could use too.
	Unattributed bool

	source   Source
	exporter exporter
}

// HeldGPUHours is what the use is charged.
func (u Use) HeldGPUHours() float64 { return u.Grant.Fraction() * u.Covered.Hours() }

// KindPod is the kind of a workload that is a pod without a known owner.
const KindPod = "Pod"

// Object names one in the cluster.
type Object struct {
	Namespace string `json:"namespace"`
	Kind      string `json:"kind"`
	Name      string `json:"name"`
}

func (o Object) String() string { return o.Namespace + "/" + o.Kind + "/" + o.Name }

// Compare orders by namespace, kind and name.
func (o Object) Compare(other Object) int {
	return cmp.Or(cmp.Compare(o.Namespace, other.Namespace), cmp.Compare(o.Kind, other.Kind), cmp.Compare(o.Name, other.Name))
}

// Workload is the topmost known owner of some pods, ended ones included.
type Workload struct {
	Object
	// Uses is never empty, and is in the order in which they ended.
	Uses []Use
	// ServesVLLM says that one of its pods has vLLM's metrics.
	ServesVLLM bool
	// GuessedPods have ended, and only their names say that they were this workload's.
	GuessedPods int
}
