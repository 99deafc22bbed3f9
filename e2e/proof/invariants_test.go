package proof

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/util/sets"
	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/sim"
)

// check tests what must hold at every moment, whether or not the plugin runs.
func (n *node) check() {
	n.t.Helper()
	if n.t.Failed() {
		n.t.FailNow()
	}
	gpus, holders := n.GPUs(), n.in(running)
	for i, c := range holders {
		if j := slices.IndexFunc(holders[:i], c.excludes); j >= 0 {
			n.t.Fatalf("%s and %s run at once", c, holders[j])
		}
		if c.has(func(d device) bool { return overbooked(d, holders) }) {
			n.t.Fatalf("the shares beside %s add up to more than their GPU", c)
		}
		if err := n.checkGrants(c, gpus); err != nil {
			n.t.Fatalf("%s runs, but %v", c, err)
		}
	}
	for _, b := range n.boards {
		for _, instance := range b.foreign {
			if !intact(gpus[b.Index], instance) {
				n.t.Fatalf("the foreign partition %s was touched", deviceOf(b.Index, instance))
			}
		}
	}
}

// intact compares serials too, which tells an instance from one that was remade.
func intact(g sim.GPU, instance sim.Instance) bool {
	return reflect.DeepEqual(g.Instance(instance.ID), &instance)
}

// grant notes what a claim has just been given.
func (n *node) grant(c *claim) error {
	snapshot, err := n.Machine.Snapshot()
	if err != nil {
		return err
	}
	if c.phase != running {
		c.phase, c.grants = running, map[device]sim.Instance{}
	}
	for _, d := range c.devices {
		if _, granted := c.grants[d]; granted {
			continue
		}
		c.grants[d] = sim.Instance{}
		if g := snapshot.GPUs[d.gpu]; d.form == partition {
			i := slices.Index(devicesOn(g), d)
			if i < 0 || len(g.Instances[i].Compute) != 1 {
				return fmt.Errorf("%s is missing or half built", d)
			}
			c.grants[d] = g.Instances[i]
		}
	}
	return errors.Join(n.checkGrants(c, snapshot.GPUs), n.checkSpec(c, snapshot.GPUs))
}

func (n *node) checkGrants(c *claim, gpus []sim.GPU) error {
	for d, instance := range c.grants {
		switch g := gpus[d.gpu]; {
		case d.form == monitor:
		case d.form == partition:
			if !intact(g, instance) {
				return fmt.Errorf("%s was destroyed or remade", d)
			}
		case g.MIG:
			return fmt.Errorf("%s has MIG on", d)
		case c.interval != nil && g.TimeSlice != *c.interval,
			c.interval == nil && d.form == whole && !n.boards[d.gpu].intervals.Has(g.TimeSlice):
			return fmt.Errorf("%s has the interval %s", d, g.TimeSlice)
		}
	}
	if !exists(n.spec(c)) || !exists(n.claimRecord(c)) {
		return errors.New("its CDI spec or its record is gone")
	}
	return nil
}

// checkSpec demands that a claim's containers can open its devices and no others.
func (n *node) checkSpec(c *claim, gpus []sim.GPU) error {
	spec, err := n.readSpec(c)
	if err != nil || len(spec.Devices) != len(c.devices) {
		return errors.Join(err, fmt.Errorf("the spec of %s has %d devices", c, len(spec.Devices)))
	}
	for i, d := range c.devices {
		instance, granted := c.grants[d]
		if !granted {
			continue
		}
		if err := n.checkNodes(spec.Devices[i].ContainerEdits, d, gpus[d.gpu], instance); err != nil {
			return fmt.Errorf("the spec of %s: %w", c, err)
		}
	}
	return nil
}

func (n *node) checkNodes(edits cdispec.ContainerEdits, d device, g sim.GPU, instance sim.Instance) error {
	want, err := n.deviceNodes(d, g, instance)
	if err != nil {
		return err
	}
	got := sets.New[string]()
	for _, node := range edits.DeviceNodes {
		got.Insert(node.Path)
	}
	if !got.Equal(want) {
		return fmt.Errorf("a container gets the nodes %v for %s, not %v", sets.List(got), d, sets.List(want))
	}
	return nil
}

// deviceNodes asks the simulated kernel driver which nodes open a device.
func (n *node) deviceNodes(d device, g sim.GPU, instance sim.Instance) (sets.Set[string], error) {
	var capabilities []string
	switch {
	case d.form == partition:
		dir := fmt.Sprintf("gpu%d/mig/gi%d", g.Minor, instance.ID)
		capabilities = []string{dir + "/access", fmt.Sprintf("%s/ci%d/access", dir, instance.Compute[0].ID)}
	case d.form == monitor && g.Board().HasMIG():
		capabilities = []string{"mig/monitor"}
	}
	nodes := sets.New(fmt.Sprint("/dev/nvidia", g.Minor))
	for _, capability := range capabilities {
		var minor int
		text, err := os.ReadFile(filepath.Join(n.Machine.Root, "proc/driver/nvidia/capabilities", capability))
		if err == nil {
			_, err = fmt.Sscanf(string(text), "DeviceFileMinor: %d", &minor)
		}
		if err != nil {
			return nil, err
		}
		nodes.Insert(fmt.Sprint("/dev/nvidia-caps/nvidia-cap", minor))
	}
	return nodes, nil
}

func (n *node) checkNoTrace(c *claim) {
	if n.hasFiles(c) {
		n.t.Errorf("%s was refused or released, but has a CDI spec or a record", c)
	}
}

func (n *node) hasFiles(c *claim) bool {
	return exists(n.spec(c)) || exists(n.claimRecord(c))
}

// files maps paths to contents.
type files map[string]string

// files returns all in the directories of the records and the specs, except
// the damaged records that were set aside.
func (n *node) files() files {
	found := files{}
	for _, dir := range []string{n.CDIDir(), n.StateDir() + "/claims", n.StateDir() + "/gpus"} {
		paths, _ := filepath.Glob(dir + "/*")
		for _, path := range paths {
			if content, _ := os.ReadFile(path); filepath.Ext(path) != ".damaged" {
				found[path] = string(content)
			}
		}
	}
	return found
}

// awaitRest waits until all capacity has returned: only what running claims
// hold and what is foreign remains, with exactly the given files.
func (n *node) awaitRest(want files) {
	n.t.Helper()
	n.eventually(func() error {
		n.check()
		for _, g := range n.GPUs() {
			if err := n.checkAtRest(g); err != nil {
				return fmt.Errorf("GPU %d has not come to rest: %w", g.Index, err)
			}
		}
		if got := n.files(); !maps.Equal(got, want) {
			return fmt.Errorf("the files differ (-want +got):\n%s", cmp.Diff(want, got))
		}
		return nil
	})
}

func (n *node) checkAtRest(g sim.GPU) error {
	if left := n.unheld(g); len(left) > 0 {
		return fmt.Errorf("%s is left", deviceOf(g.Index, left[0]))
	}
	if b := n.boards[g.Index]; !b.modes.Has(g.MIG) || g.PendingMIG != g.MIG || !b.intervals.Has(g.TimeSlice) || g.ComputeMode != b.ComputeMode {
		return errors.New("its mode or its settings were not restored")
	}
	return nil
}

// unheld returns the instances that are neither foreign nor a running claim's.
func (n *node) unheld(g sim.GPU) []sim.Instance {
	return slices.DeleteFunc(slices.Clone(g.Instances), func(instance sim.Instance) bool {
		return slices.ContainsFunc(n.boards[g.Index].foreign, func(f sim.Instance) bool { return f.Serial == instance.Serial }) ||
			slices.ContainsFunc(n.in(running), func(c *claim) bool { return slices.Contains(c.devices, deviceOf(g.Index, instance)) })
	})
}
