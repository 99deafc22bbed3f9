package plugin

import (
	"fmt"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/prepare"
)

const (
	firstPause   = 2 * time.Minute
	longestPause = 32 * time.Minute
)

// pauses take a form of a GPU off offer after Prepare has failed for a reason
// that no check of the node has found. Only another claim can show that it has
// passed, so each pause ends by itself, and the next is twice as long.
type pauses struct {
	clock clock.WithDelayedExecution
	ended func()

	mu     sync.Mutex
	byForm map[gpuForm]pause
}

type gpuForm struct {
	uuid string
	form gpu.Form
}

type pause struct {
	cause  string
	length time.Duration
	until  time.Time
}

func newPauses(clock clock.WithDelayedExecution, ended func()) *pauses {
	return &pauses{clock: clock, ended: ended, byForm: map[gpuForm]pause{}}
}

func (p *pauses) fail(what gpuForm, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.byForm[what]
	if p.clock.Now().Before(last.until) {
		return
	}
	length := min(max(firstPause, 2*last.length), longestPause)
	p.byForm[what] = pause{cause: cause.Error(), length: length, until: p.clock.Now().Add(length)}
	p.clock.AfterFunc(length, p.ended)
}

func (p *pauses) succeed(what gpuForm) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byForm, what)
}

func (p *pauses) troublesOf(uuid string) []trouble {
	p.mu.Lock()
	defer p.mu.Unlock()
	var troubles []trouble
	for _, form := range append([]gpu.Form{gpu.MIG}, gpu.Unpartitioned...) {
		if paused := p.byForm[gpuForm{uuid, form}]; p.clock.Now().Before(paused.until) {
			message := fmt.Sprintf("the form %s is off offer for %v, since Prepare failed: %s", form, paused.length, paused.cause)
			troubles = append(troubles, cannotPrepare("failed", message, func(d gpu.Device) bool { return d.Form == form }))
		}
	}
	return troubles
}

// learnFrom takes in the result of a Prepare.
func (n *node) learnFrom(claim *resourceapi.ResourceClaim, err error) {
	names := devicesOf(claim, n.options.DriverName)
	if err == nil {
		for _, form := range n.formsOf(names) {
			n.pauses.succeed(form)
		}
		return
	}
	// No tenant may take a device off offer with what it writes in a claim.
	if prepare.ClaimIsAtFault(err) || hasOwnConfig(claim) {
		return
	}
	v := n.view()
	offerings := v.offerings()
	if slices.ContainsFunc(names, func(name string) bool { return !v.allocatable(offerings, name, claim.UID) }) {
		return
	}
	for _, form := range n.formsOf(names) {
		n.pauses.fail(form, err)
	}
}

func (n *node) formsOf(devices []string) (forms []gpuForm) {
	for _, managed := range n.inventory.All() {
		g := managed.GPU()
		for _, name := range devices {
			if g.Owns(name) {
				d, _ := g.Device(name)
				forms = append(forms, gpuForm{g.UUID, d.Form})
			}
		}
	}
	return forms
}

func hasOwnConfig(claim *resourceapi.ResourceClaim) bool {
	return slices.ContainsFunc(claim.Status.Allocation.Devices.Config, func(config resourceapi.DeviceAllocationConfiguration) bool {
		return config.Source == resourceapi.AllocationConfigSourceClaim
	})
}

func devicesOf(claim *resourceapi.ResourceClaim, driver string) []string {
	var names []string
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver == driver {
			names = append(names, result.Device)
		}
	}
	return names
}
