package proof

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	cdispec "tags.cncf.io/container-device-interface/specs-go"

	"github.com/kerf-gpu/kerf/internal/node/startcheck"
)

// resetAndRestart resets the GPU under a running partition, and starts its
// container again as the kubelet does: at once, and without a call to the plugin.
func (m *model) resetAndRestart(*board) bool {
	isPartition := func(d device) bool { return d.form == partition }
	holders := slices.DeleteFunc(m.in(running), func(c *claim) bool { return len(c.grants) < len(c.devices) || !c.has(isPartition) })
	if len(holders) == 0 {
		return false
	}
	m.heal()
	c := pick(m, holders...)
	i := slices.IndexFunc(c.devices, isPartition)
	before, err := m.readSpec(c)
	m.Must(err)
	m.note("reset under %s", c)
	m.reset(m.boards[c.devices[i].gpu])
	start := func(spec cdispec.Spec) error {
		refusal := m.runStartHooks(spec.Devices[i].ContainerEdits)
		if refusal == nil {
			m.Must(m.checkOpens(spec.Devices[i].ContainerEdits, c.devices[i]))
		}
		return refusal
	}
	if start(before) != nil {
		m.tally["of the starts after a reset were refused at first"]++
	}
	m.eventually(func() error {
		spec, err := m.readSpec(c)
		m.Must(err)
		return start(spec)
	})
	// By now the old IDs may be a neighbour's.
	_ = start(before)
	return true
}

func (n *node) runStartHooks(edits cdispec.ContainerEdits) (refusal error) {
	for _, hook := range edits.Hooks {
		if filepath.Base(hook.Path) == startcheck.HookName {
			refusal = errors.Join(refusal, startcheck.Verify(n.t.Context(), n.Dir, hook.Args[1]))
		}
	}
	return refusal
}

// checkOpens demands that a container which has started has its own partition.
func (n *node) checkOpens(edits cdispec.ContainerEdits, d device) error {
	g := n.GPUs()[d.gpu]
	at := slices.Index(devicesOn(g), d)
	if at < 0 || len(g.Instances[at].Compute) == 0 {
		return fmt.Errorf("a container started without its partition %s", d)
	}
	return n.checkNodes(edits, d, g, g.Instances[at])
}
