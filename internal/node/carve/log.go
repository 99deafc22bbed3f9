package carve

import (
	"slices"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Log gets one line for each change that a Carver makes to its GPU. The zero value discards them.
type Log struct {
	Logger klog.Logger
	// Claims, if set, names the claims that hold one of the uses, or are allocated it.
	Claims func(*gpu.GPU, []gpu.Use) []string
}

// reason says why a change was made.
type reason string

const (
	forClaim      reason = "for a claim"
	aheadOfClaim  reason = "ahead of a claim"
	keepReady     reason = "to keep partitions ready"
	learnProfiles reason = "to learn the MIG profiles"
	joinFabric    reason = "to let the GPU register with its fabric"
	idle          reason = "idle"
	restored      reason = "restored"
)

// cause is a reason, with the uses of the claims behind it.
type cause struct {
	reason reason
	uses   []gpu.Use
}

// causeOf finds the highest rank of the pass's Want that has a use which needs
// the change. It passes over the hints that the target has left out.
func (p *pass) causeOf(t target, needs func(gpu.Use) bool, otherwise reason) cause {
	var held, expected []gpu.Use
	for _, use := range p.want.Held {
		if needs(use) {
			held = append(held, use)
		}
	}
	for _, d := range p.want.Expected {
		followed := d.Form == gpu.MIG && t.keeps(d.Partition) || d.Spans() && len(p.want.Held) == 0
		if use := (gpu.Use{Device: d}); followed && needs(use) {
			expected = append(expected, use)
		}
	}
	switch {
	case len(held) > 0:
		return cause{forClaim, held}
	case len(expected) > 0:
		return cause{aheadOfClaim, expected}
	case slices.ContainsFunc(t.hinted, func(ready gpu.Partition) bool {
		return needs(gpu.Use{Device: gpu.Device{Form: gpu.MIG, Partition: ready}})
	}):
		return cause{reason: keepReady}
	default:
		return cause{reason: otherwise}
	}
}

func (p *pass) logCreated(t target, partition gpu.Partition) {
	isIt := func(use gpu.Use) bool { return use.Partition == partition }
	p.logChange("Created a partition", p.causeOf(t, isIt, keepReady), "profile", partition.Profile, "start", partition.Start)
}

func (p *pass) logDestroyed(t target, partition gpu.Partition) {
	otherwise := idle
	if p.fabric.needsEmptyGPU() {
		otherwise = joinFabric
	}
	needsRoom := func(use gpu.Use) bool { return use.Touches(partition) }
	p.logChange("Destroyed a partition", p.causeOf(t, needsRoom, otherwise), "profile", partition.Profile, "start", partition.Start)
}

func (p *pass) logMode(t target) {
	otherwise := restored
	if t.mig && !p.own.RestingMIG(p.layout) {
		otherwise = learnProfiles
	}
	needsMode := func(use gpu.Use) bool { return (use.Form == gpu.MIG) == t.mig }
	p.logChange("Set MIG mode", p.causeOf(t, needsMode, otherwise), "enabled", t.mig)
}

func (p *pass) logChange(message string, why cause, details ...any) {
	logger := p.log.Logger.WithValues("gpu", p.gpu.Name(), "uuid", p.gpu.UUID, "reason", string(why.reason))
	if len(why.uses) > 0 && p.log.Claims != nil {
		logger = logger.WithValues("claims", p.log.Claims(p.gpu, why.uses))
	}
	logger.Info(message, details...)
}
