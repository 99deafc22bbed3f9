package nvidia

import (
	"path/filepath"
	"strings"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/startcheck"
)

// StartCheck returns what must hold for a device's edits to give that device.
func (e *Editor) StartCheck(g *gpu.GPU, layout gpu.Layout, d gpu.Device) startcheck.Check {
	root := e.driver.root
	check := startcheck.Check{Proc: within(root.Host, root.Proc), UUID: g.UUID, PCIBusID: g.PCIBusID, Minor: layout.Minor, Whole: d.Spans()}
	if d.Form == gpu.MIG {
		instance, compute, _ := layout.Find(d)
		check.Partition = &startcheck.Partition{
			ProfileID: d.Partition.ProfileID, Start: d.Partition.Start, Size: d.Partition.Size,
			InstanceID: instance.ID, ComputeID: compute.ID, Split: d.Split, Stamp: compute.Stamp, SMI: root.smiOnNode(),
		}
	}
	return check
}

// LimitsCgroups says whether the driver can limit a container's memory.
func (e *Editor) LimitsCgroups() bool {
	return e.driver.limitsCgroups()
}

// BootID is that of the node now.
func (e *Editor) BootID() string {
	return e.driver.root.BootID()
}

func (r Root) smiOnNode() startcheck.SMI {
	program, err := r.Binary("nvidia-smi")
	switch {
	case err != nil:
		return startcheck.SMI{}
	case r.DevRoot != r.Host && strings.HasPrefix(program, r.Driver+string(filepath.Separator)):
		return startcheck.SMI{Root: r.OnNode(), Program: within(r.Driver, program), Library: within(r.Driver, r.Library)}
	default:
		return startcheck.SMI{Program: within(r.Host, program), Library: within(r.Host, r.Library)}
	}
}

// addStamps gives each compute instance its startcheck.Stamp.
func (r Root) addStamps(layout gpu.Layout) {
	for _, instance := range layout.Instances {
		for i, compute := range instance.Computes {
			instance.Computes[i].Stamp = startcheck.Stamp(r.Proc, layout.Minor, instance.ID, compute.ID)
		}
	}
}
