// Package limits runs in kerf-plugin, and holds containers to the GPU memory of
// their shares. Where the driver can limit a cgroup, it sets that limit. On any
// driver, it stops a container that uses too much.
package limits

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/containers"
	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// mpsPatience is how long an MPS daemon has to end a container's work.
const mpsPatience = 10 * time.Second

// Driver acts on one GPU.
type Driver interface {
	// LimitsCgroups says whether LimitCgroup can work.
	LimitsCgroups() bool
	// LimitCgroup is called by one goroutine at a time. Zero bytes lift the limit.
	LimitCgroup(dir string, bytes int64) error
	// EndMPSClients ends the GPU work of those processes that are clients of a daemon.
	EndMPSClients(ctx context.Context, pipes string, pids []int) error
}

// Enforcer is what a node's guards have in common.
type Enforcer struct {
	Host containers.Host
	MPS  mps.Directory
	// ClaimsOn returns those that hold a GPU.
	ClaimsOn func(uuid string) []record.Claim
	// Revision changes whenever the claims do.
	Revision func() uint64
	// Mode is empty while a GPU's plan is awaited.
	Mode func(uuid string) v1alpha1.MemoryLimits
	// Kill ends a container.
	Kill func(containers.Membership) error
	// Report must not block.
	Report func(Overrun)

	// guards holds a *Guard for each GPU's UUID.
	guards sync.Map
}

// Guard holds the shares of one GPU to their memory.
type Guard struct {
	enforcer *Enforcer
	describe func() *gpu.GPU
	driver   Driver

	census census
	// ledger is kept while ledgerFrom holds.
	ledger     ledger
	ledgerFrom ledgerInputs
	// outcomes and cgroupLimits are by container ID, for the containers on the GPU.
	outcomes     map[string]Outcome
	cgroupLimits map[string]int64

	// limiting covers closed, and the calls of LimitCgroup.
	limiting sync.Mutex
	closed   bool
}

// Guard returns one for a GPU, which must be closed before its driver is.
func (e *Enforcer) Guard(describe func() *gpu.GPU, driver Driver) *Guard {
	g := &Guard{enforcer: e, describe: describe, driver: driver, census: census{host: e.Host}}
	e.guards.Store(describe().UUID, g)
	return g
}

// Close returns once the guard has left the driver for good.
func (g *Guard) Close() {
	g.enforcer.guards.CompareAndDelete(g.describe().UUID, g)
	g.limiting.Lock()
	defer g.limiting.Unlock()
	g.closed = true
}

// Look acts on a list of the GPU's processes. It is for one goroutine.
func (g *Guard) Look(ctx context.Context, contexts []gpu.Context) {
	described := g.describe()
	mode := g.enforcer.Mode(described.UUID)
	// A board with unified memory reports none, so its shares have none.
	if mode == "" || described.MemoryBytes == 0 {
		return
	}
	l := g.currentLedger(described)
	present, verdicts := g.try(contexts, l)
	if slices.ContainsFunc(verdicts, func(v verdict) bool { return g.outcomes[v.ID] == "" }) {
		// A PID may have gone to another process since it was traced.
		g.census.known = nil
		present, verdicts = g.try(contexts, l)
	}
	outcomes := map[string]Outcome{}
	for _, c := range present {
		if g.outcomes[c.ID] == Stopped {
			outcomes[c.ID] = Stopped
		}
	}
	for _, v := range verdicts {
		outcomes[v.ID] = g.carryOut(ctx, v, mode)
	}
	g.outcomes = outcomes
	g.keepCgroupLimits(klog.FromContext(ctx), present, mode)
}

// ledgerInputs stand for all that a ledger is made from.
type ledgerInputs struct {
	revision    uint64
	memoryBytes int64
}

// currentLedger reads the revision before the claims, so that a change between the two shows at the next look.
func (g *Guard) currentLedger(described *gpu.GPU) ledger {
	if from := (ledgerInputs{g.enforcer.Revision(), described.MemoryBytes}); from != g.ledgerFrom {
		g.ledger, g.ledgerFrom = ledgerOf(described, g.enforcer.ClaimsOn(described.UUID)), from
	}
	return g.ledger
}

// try leaves out of the trial the containers that have been stopped. The driver
// takes a while to free their memory, and nobody else may be blamed for it.
func (g *Guard) try(contexts []gpu.Context, l ledger) (present []*container, verdicts []verdict) {
	present = g.census.take(contexts, l)
	return present, judge(slices.DeleteFunc(slices.Clone(present), func(c *container) bool { return g.outcomes[c.ID] == Stopped }), l.unpromised)
}

// carryOut reports an overrun once, and again only if its outcome changes.
func (g *Guard) carryOut(ctx context.Context, v verdict, mode v1alpha1.MemoryLimits) Outcome {
	overrun := Overrun{Excess: v.Excess, Claim: v.shares[0].claim.Name, GPU: g.describe().Name(), Outcome: Reported}
	if mode != v1alpha1.MemoryLimitsEnforce && g.outcomes[v.ID] == Reported {
		return Reported
	}
	overrun.Names = g.census.namesOf(v.container)
	if mode == v1alpha1.MemoryLimitsEnforce {
		overrun.Outcome = Stopped
		if overrun.Err = g.stop(ctx, v.container); overrun.Err != nil {
			overrun.Outcome = Failed
		}
	}
	if overrun.Outcome != g.outcomes[v.ID] {
		g.enforcer.Report(overrun)
	}
	return overrun.Outcome
}

// stop kills no MPS client whose work the daemon has not ended. By NVIDIA's MPS
// guide, that can break the server and so every other client.
func (g *Guard) stop(ctx context.Context, c *container) error {
	ctx, cancel := context.WithTimeout(ctx, mpsPatience)
	defer cancel()
	for _, s := range c.shares {
		if s.MPSDaemon == "" {
			continue
		}
		pids, err := g.enforcer.Host.Processes(c.Membership)
		if err == nil {
			err = g.driver.EndMPSClients(ctx, g.enforcer.MPS.Home(s.MPSDaemon).Pipes(), pids)
		}
		if err != nil {
			return fmt.Errorf("end its work under MPS: %w", err)
		}
	}
	return g.enforcer.Kill(c.Membership)
}
