package limits

import (
	"errors"
	"fmt"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/node/startcheck"
)

// limitAtStart limits a container before its program runs. It believes the markers,
// as a false one changes only this container's limit, and only until the next look.
func (e *Enforcer) limitAtStart(start startcheck.Start) error {
	stored, _ := e.guards.Load(start.GPU)
	g, ok := stored.(*Guard)
	if !ok {
		return fmt.Errorf("the plugin has not opened %s", start.GPU)
	}
	membership, err := e.Host.Membership(start.PID)
	if err != nil {
		return err
	}
	c := &container{process: &process{Membership: membership}}
	c.shares = ledgerOf(g.describe(), e.ClaimsOn(start.GPU)).sharesOf(start.Markers, func(*share) (bool, bool) { return true, true })
	if bytes := g.cgroupLimit(c, e.Mode(start.GPU)); bytes > 0 {
		return g.limit(c, bytes)
	}
	return nil
}

// keepCgroupLimits covers the containers that started while the plugin was down,
// and follows a change of policy.
func (g *Guard) keepCgroupLimits(logger klog.Logger, present []*container, mode v1alpha1.MemoryLimits) {
	if !g.driver.LimitsCgroups() {
		return
	}
	limits := make(map[string]int64, len(present))
	for _, c := range present {
		bytes := g.cgroupLimit(c, mode)
		limits[c.ID] = bytes
		if before, known := g.cgroupLimits[c.ID]; known && before == bytes || !c.limited() && before == 0 || g.outcomes[c.ID] == Stopped {
			continue
		}
		if err := g.limit(c, bytes); err != nil {
			logger.Error(err, "Cannot change the driver's limit for a container; its memory is still sampled", "container", c.ID, "bytes", bytes)
			// A limit that stays against the policy would go on failing allocations, so that is tried again.
			if before := g.cgroupLimits[c.ID]; bytes == 0 && before > 0 {
				limits[c.ID] = before
			}
		}
	}
	g.cgroupLimits = limits
}

// cgroupLimit is zero for none. NVML refuses one above the GPU's memory.
func (g *Guard) cgroupLimit(c *container, mode v1alpha1.MemoryLimits) int64 {
	if mode != v1alpha1.MemoryLimitsEnforce || len(c.shares) == 0 || !c.limited() {
		return 0
	}
	return min(c.granted()+Allowance, g.describe().MemoryBytes)
}

func (g *Guard) limit(c *container, bytes int64) error {
	dir, err := g.enforcer.Host.Cgroup(c.Membership)
	if err != nil {
		return err
	}
	g.limiting.Lock()
	defer g.limiting.Unlock()
	if g.closed {
		return errors.New("the plugin has let go of the GPU")
	}
	return g.driver.LimitCgroup(dir, bytes)
}
