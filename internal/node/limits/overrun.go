package limits

import (
	"cmp"
	"fmt"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/containers"
)

// Outcome is what became of a container that used too much.
type Outcome string

// The outcomes. One that failed is tried again at each look.
const (
	Stopped  Outcome = "stopped"
	Reported Outcome = "reported"
	Failed   Outcome = "failed"
)

// Overrun is a container that used too much.
type Overrun struct {
	containers.Names
	Excess
	Claim, GPU string
	Outcome    Outcome
	// Err is why it Failed.
	Err error
}

// String is for the container's owner.
func (o Overrun) String() string {
	text := fmt.Sprintf("Container %s uses %s of %s", cmp.Or(o.Container, "(unnamed)"), mebibytes(o.Own), o.GPU)
	switch {
	case o.Unstated:
		text += fmt.Sprintf(". Its share in claim %s states no memory; such shares use %s, and only %s are not promised to others", o.Claim, mebibytes(o.Used), mebibytes(o.Limit))
	case o.Used > o.Own:
		text += fmt.Sprintf(", the most of the %s in use on its share. That share, in claim %s, has %s", mebibytes(o.Used), o.Claim, mebibytes(o.Limit))
	default:
		text += fmt.Sprintf(". Its share in claim %s has %s", o.Claim, mebibytes(o.Limit))
	}
	text += fmt.Sprintf(", plus %s for the CUDA context. ", mebibytes(Allowance))
	switch o.Outcome {
	case Stopped:
		text += "It was stopped"
	case Reported:
		text += "It keeps running, as the GPU's policy has memoryLimits: Report"
	case Failed:
		text += fmt.Sprintf("It could not be stopped yet (%v)", o.Err)
	}
	return text + "; ask for more GPU memory, or use less"
}

func mebibytes(bytes int64) string {
	return fmt.Sprintf("%d MiB", (bytes+gpu.MiB-1)/gpu.MiB)
}
