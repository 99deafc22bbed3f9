package carve

import (
	"fmt"
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Step is one kind of thing that Converge does.
type Step string

// The steps, worded to follow "cannot".
const (
	Observe    Step = "read the GPU's state"
	Record     Step = "write the GPU's record"
	Destroy    Step = "destroy partition"
	Create     Step = "create partition"
	EnableMIG  Step = "switch MIG on"
	DisableMIG Step = "switch MIG off"
	Configure  Step = "apply the claim's settings"
	Restore    Step = "restore the GPU's settings"
)

// Failure is a step that did not succeed.
type Failure struct {
	Step Step
	// Partition is set for Create and Destroy.
	Partition gpu.Partition
	Err       error
}

func (f Failure) Error() string {
	if f.Partition == (gpu.Partition{}) {
		return fmt.Sprintf("cannot %s: %v", f.Step, f.Err)
	}
	return fmt.Sprintf("cannot %s %s: %v", f.Step, f.Partition, f.Err)
}

func (f Failure) Unwrap() error {
	return f.Err
}

// Blocks says whether a device is out of reach for as long as the step fails.
func (f Failure) Blocks(d gpu.Device, layout gpu.Layout) bool {
	switch f.Step {
	case Destroy:
		return d.Touches(f.Partition)
	case Create, EnableMIG, Record:
		_, _, exists := layout.Find(d)
		return d.Form == gpu.MIG && !exists
	case DisableMIG:
		return d.Spans()
	case Configure:
		// Claims that ask for no setting are still served.
		return false
	default:
		return d.Form != gpu.Monitor
	}
}

// Outcome is the state in which Converge left a GPU.
type Outcome struct {
	Layout   gpu.Layout
	Own      record.Changes
	Failures []Failure
	// Refused are the failures, of this pass or a recent one, that retries
	// did not cure.
	Refused []Failure
	// Missing has the held devices that the GPU lacks and could not be given, with the causes.
	Missing map[gpu.Device]error
	// Unfinished says that hinted partitions remain to be carved.
	Unfinished bool
	// Fabric is the last reading. FabricInTrouble says that it has a problem
	// which partitions do not explain.
	Fabric          gpu.Fabric
	FabricInTrouble bool
}

// Failure finds a failure of one of the steps.
func (o Outcome) Failure(steps ...Step) error {
	i := slices.IndexFunc(o.Failures, func(f Failure) bool { return slices.Contains(steps, f.Step) })
	if i < 0 {
		return nil
	}
	return o.Failures[i]
}

// Serves returns nil if the GPU is ready for a use, and otherwise the cause.
func (o Outcome) Serves(use gpu.Use) error {
	if err := o.Failure(Observe); err != nil {
		return err
	}
	_, _, carved := o.Layout.Find(use.Device)
	switch {
	case use.Form == gpu.MIG && carved:
		return nil
	case use.Form == gpu.MIG || o.Layout.MIGEnabled:
		return o.obstacle(use.Device)
	case o.Fabric == gpu.FabricWaiting:
		return o.Fabric.Problem()
	case use.TimeSlice != "" || use.ComputeMode != "":
		return o.Failure(Configure, Restore, Record)
	default:
		return o.Failure(Restore)
	}
}

func (o Outcome) missing(held []gpu.Use) (causes map[gpu.Device]error) {
	if o.Failure(Observe) != nil {
		return nil
	}
	for _, use := range held {
		if _, _, carved := o.Layout.Find(use.Device); use.Form == gpu.MIG && !carved || use.Spans() && o.Layout.MIGEnabled {
			if causes == nil {
				causes = map[gpu.Device]error{}
			}
			causes[use.Device] = o.obstacle(use.Device)
		}
	}
	return causes
}

// obstacle explains why the GPU does not have a device's shape.
func (o Outcome) obstacle(d gpu.Device) error {
	for _, instance := range o.Own.Foreign(o.Layout) {
		if d.Touches(instance.Partition) {
			return fmt.Errorf("%w: partition %s, which Kerf did not make, is in the way; destroy it, or delete the pod so that it is placed anew",
				gpu.ErrImpossible, instance.Partition)
		}
	}
	for _, failure := range o.Failures {
		if failure.Step == Create && failure.Partition != d.Partition {
			continue
		}
		if failure.Step == Record || failure.Blocks(d, o.Layout) {
			return failure
		}
	}
	if d.Form == gpu.MIG && o.Layout.MIGEnabled {
		return fmt.Errorf("%w: partition %s is gone, and Kerf cannot make it on this GPU; delete the pod so that it is placed anew", gpu.ErrImpossible, d.Partition)
	}
	return fmt.Errorf("%w: the GPU's MIG mode has changed, and Kerf does not switch it on this GPU; change it back, or delete the pod so that it is placed anew", gpu.ErrImpossible)
}
