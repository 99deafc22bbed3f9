package prepare

import (
	"fmt"
	"strings"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// checkedMark starts the part of a binding that only a spec with start checks has.
const checkedMark = "@"

// binding is what ties a claim's CDI spec to the node as it is now: the boot, the
// driver's version, and its devices' numbers. A spec with another binding is stale.
type binding struct {
	bootID          string
	numbers, stamps []string
}

func (b *binding) add(g *gpu.GPU, layout gpu.Layout, hold record.Hold) {
	instance, compute, _ := layout.Find(hold.Use().Device)
	b.numbers = append(b.numbers, fmt.Sprintf("%s/%d/%d/%d;", g.DriverVersion, layout.Minor, instance.ID, compute.ID))
	b.stamps = append(b.stamps, compute.Stamp)
}

func (b *binding) String() string {
	return strings.Join(b.numbers, "") + checkedMark + b.bootID + "," + strings.Join(b.stamps, ",") + ";"
}

// layoutIn returns the layout for which the edits of a claim's nth hold were
// written. If the binding does not tell, it is one that no GPU has.
func layoutIn(written string, n int, d gpu.Device) gpu.Layout {
	var minor, instance, compute int
	if holds := strings.Split(written, ";"); n < len(holds) {
		_, numbers, _ := strings.Cut(holds[n], "/")
		if _, err := fmt.Sscanf(numbers, "%d/%d/%d", &minor, &instance, &compute); err == nil {
			return gpu.Layout{Minor: minor, Instances: []gpu.Instance{{Partition: d.Partition, ID: instance, Computes: []gpu.ComputeInstance{{ID: compute}}}}}
		}
	}
	return gpu.Layout{Minor: -1}
}

// addStartChecks gives them to a spec that an earlier release wrote. Unlike a
// rewrite, that needs neither the API server nor the claim's partitions.
func (p *Preparer) addStartChecks(claim record.Claim) error {
	if written, ok := p.Specs.Binding(claim.UID); !ok || strings.Contains(written, checkedMark) {
		return nil
	}
	done, ok := p.turns.tryTake(claim.UID)
	if !ok {
		return nil
	}
	defer done()
	written, ok := p.Specs.Binding(claim.UID)
	if !ok || strings.Contains(written, checkedMark) {
		return nil
	}
	hooks := make([]*cdispec.Hook, len(claim.Holds))
	for i, hold := range claim.Holds {
		managed, ok := p.Inventory.ByUUID(hold.GPU)
		if !ok {
			return nil
		}
		var err error
		if hooks[i], err = managed.StartHook(p.Inventory.BootID(), layoutIn(written, i, hold.Use().Device), hold); err != nil {
			return err
		}
	}
	return p.Specs.AddHooks(claim.UID, hooks, written+checkedMark+";")
}
