package usage

import (
	"context"
	"slices"
	"time"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

// Meter is the source of one GPU's samples. Read may block for ever.
type Meter interface {
	Read(layout gpu.Layout, details bool) (gpu.Sample, error)
	Close()
}

// Watch samples one GPU until ctx ends. Neither function may wait for the hardware.
func (t *Tracker) Watch(ctx context.Context, describe func() *gpu.GPU, meter Meter, layout func() gpu.Layout) {
	defer meter.Close()
	c := t.attach(describe())
	c.update(func() { c.describe = describe })
	// A GPU that has been replaced ends its series, even if a call to it hangs.
	context.AfterFunc(ctx, func() { c.update(func() { c.gpu = nil }) })
	if t.config.Interval == 0 {
		return
	}
	ticker := time.NewTicker(t.config.Interval)
	defer ticker.Stop()
	processes := &processTable{hostRoot: t.config.HostRoot, withContainers: t.config.DCGM}
	for failing := false; ctx.Err() == nil; {
		seen := layout()
		sample, err := meter.Read(seen, t.config.DCGM)
		if err == nil {
			owners := processes.owners(sample.Processes)
			c.update(func() { c.record(sample, seen, owners) })
		} else {
			c.update(c.forget)
		}
		if err != nil && !failing {
			klog.FromContext(ctx).Error(err, "Cannot sample a GPU", "gpu", describe().Name())
		}
		failing = err != nil
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

func (t *Tracker) attach(g *gpu.GPU) *gpuAccounts {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.accountsOf(g.UUID)
	c.update(func() { c.gpu, c.describe = g, nil })
	return c
}

func (c *gpuAccounts) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// record takes in a sample, given the owner of each of its processes.
func (c *gpuAccounts) record(sample gpu.Sample, layout gpu.Layout, owners []owner) {
	if c.gpu == nil {
		return
	}
	c.redescribe()
	c.expire(sample.End)
	previous := c.sample
	// A sample stands for the time since the one before. The first stands for none.
	span := func(since time.Time) float64 {
		if previous.End.IsZero() {
			return 0
		}
		return min(sample.End.Sub(previous.End), sample.End.Sub(since)).Seconds()
	}
	a := attribute(sample, layout, owners, c.holdings)
	for i := range c.holdings {
		h := &c.holdings[i]
		// What was measured before the claim came may be its predecessor's.
		if sample.Start.Before(h.since) || h.hold.Form == string(gpu.MIG) && previous.Start.Before(h.since) {
			continue
		}
		load, pods := a.loads(i)
		h.add(load)
		h.pods = slices.Clone(h.pods)
		for j := range h.pods {
			h.pods[j].add(pods[j])
		}
		a.noteOwners(i, h)
		busy := load.Utilization.Times(span(h.since))
		if h.hold.Form == string(gpu.MIG) {
			busy = busy.Times(h.fraction)
		}
		accrue(&h.busy, busy)
		if h.idleSince.IsZero() || load.Utilization.Value > 0 || a.worked[i] || !h.utilization.mean().Known {
			h.idleSince = sample.End
		}
	}
	if sample.MIG {
		sample.Utilization = partitionedUtilization(c.gpu, sample, layout)
	}
	accrue(&c.busy, sample.Utilization.Times(span(time.Time{})))
	c.utilization.add(sample.Utilization)
	c.memoryUtilization.add(sample.MemoryUtilization)
	c.power.add(sample.PowerWatts)
	c.sample, c.layout = sample, layout
}

// accrue leaves a counter absent until something has been measured.
func accrue(counter *gpu.Figure, amount gpu.Figure) {
	if amount.Known {
		*counter = gpu.Measured(counter.Value + amount.Value)
	}
}

// partitionedUtilization leaves out a partition that is too new to have a figure,
// so that carving makes no gap.
func partitionedUtilization(g *gpu.GPU, sample gpu.Sample, layout gpu.Layout) (sum gpu.Figure) {
	if sample.Instances != nil && len(layout.Instances) == 0 {
		return gpu.Measured(0)
	}
	for _, instance := range layout.Instances {
		grant := g.Grant(gpu.Device{Form: gpu.MIG, Partition: instance.Partition}, layout)
		accrue(&sum, sample.Instances[instance.ID].Graphics.Times(grant.Fraction()))
	}
	return sum
}

// idleSeconds is as of the last sample.
func (h *holding) idleSeconds(sample gpu.Sample) gpu.Figure {
	if !h.utilization.mean().Known {
		return gpu.Figure{}
	}
	return gpu.Measured(round(sample.End.Sub(h.idleSince).Seconds()))
}
