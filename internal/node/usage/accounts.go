package usage

import (
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

const (
	// linger is how long an ended claim's counters wait for a scrape.
	linger       = 2 * time.Minute
	maxLingering = 128
)

// gpuAccounts keeps the accounts of one GPU.
type gpuAccounts struct {
	clock      clock.PassiveClock
	staleAfter time.Duration

	mu sync.Mutex
	// describe gives the GPU anew, since its profiles may become known late.
	describe func() *gpu.GPU
	gpuState
}

// gpuState is all that is known of a GPU. A copy shares nothing that changes, except its two lists.
type gpuState struct {
	uuid string
	// gpu is nil while the GPU has not been found.
	gpu *gpu.GPU

	// settled is the time up to which allocated and unallocated are counted.
	settled                time.Time
	allocated, unallocated float64
	busy                   gpu.Figure
	holdings               []holding
	ended                  []account

	sample             gpu.Sample
	layout             gpu.Layout
	utilization, power smoothed
	memoryUtilization  smoothed
}

// account is the GPU time of one claim on one device.
type account struct {
	namespace, claim, claimUID string
	hold                       record.Hold
	allocated                  float64
	busy                       gpu.Figure
	endedAt                    time.Time
}

// holding is the account of a hold that has not ended, with what it uses now.
type holding struct {
	account
	since time.Time
	// shares is how many times the claim has the device.
	shares int
	// fraction is the grant's, unless the GPU is overbooked.
	fraction float64
	use
	idleSince time.Time
	// pods is replaced, never changed.
	pods []podUse
	// unnamedPod is a pod that has a process here, though the claim does not name it.
	unnamedPod string
}

type podUse struct {
	record.Pod
	container string
	use
}

// settle counts the time since the last call, during which no hold changed.
func (c *gpuAccounts) settle() time.Time {
	now := c.clock.Now()
	seconds := now.Sub(c.settled).Seconds()
	c.settled = now
	for i := range c.holdings {
		c.holdings[i].allocated += seconds * c.holdings[i].fraction
	}
	held := c.heldFraction()
	c.allocated += seconds * held
	c.unallocated += seconds * (1 - held)
	c.ended = slices.DeleteFunc(c.ended, func(a account) bool { return now.Sub(a.endedAt) > linger })
	return now
}

func (s *gpuState) heldFraction() (held float64) {
	for i := range s.holdings {
		held += s.holdings[i].fraction
	}
	return min(held, 1)
}

// replace makes a claim's holdings on this GPU those that it has now.
func (c *gpuAccounts) replace(claim record.Claim) {
	holds := holdsOn(claim, c.uuid)
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.settle()
	c.holdings = slices.DeleteFunc(c.holdings, func(h holding) bool {
		over := h.claimUID == claim.UID && !slices.ContainsFunc(holds, func(hold record.Hold) bool { return hold.Device == h.hold.Device })
		if over {
			h.endedAt = now
			c.ended = append(slices.Delete(c.ended, 0, max(0, len(c.ended)+1-maxLingering)), h.account)
		}
		return over
	})
	for _, hold := range holds {
		h := c.holdingOf(claim, hold.Device, now)
		h.hold, h.shares = hold, 0
		for _, other := range claim.Holds {
			if other.Device == hold.Device && !other.Admin {
				h.shares++
			}
		}
		h.setPods(claim.Pods)
	}

	// A scheduler never overbooks a GPU, but the accounts must add up if something does.
	granted := 0.0
	for i := range c.holdings {
		granted += gpu.Grant(c.holdings[i].hold.Grant).Fraction()
	}
	for i := range c.holdings {
		c.holdings[i].fraction = gpu.Grant(c.holdings[i].hold.Grant).Fraction() / max(1, granted)
	}
}

// holdingOf finds or starts a holding. One that ended a moment ago resumes its
// counters, since its series are the same, and nothing else.
func (c *gpuAccounts) holdingOf(claim record.Claim, device string, now time.Time) *holding {
	for i := range c.holdings {
		if h := &c.holdings[i]; h.claimUID == claim.UID && h.hold.Device == device {
			return h
		}
	}
	h := holding{account: account{namespace: claim.Namespace, claim: claim.Name, claimUID: claim.UID}, since: now}
	if i := slices.IndexFunc(c.ended, func(a account) bool { return a.claimUID == claim.UID && a.hold.Device == device }); i >= 0 {
		h.account = c.ended[i]
		c.ended = slices.Delete(c.ended, i, i+1)
	}
	c.holdings = append(c.holdings, h)
	return &c.holdings[len(c.holdings)-1]
}

// holdsOn joins a claim's shares of one device, and leaves out admin access.
func holdsOn(claim record.Claim, uuid string) (holds []record.Hold) {
	for _, hold := range claim.Holds {
		if hold.GPU != uuid || hold.Admin {
			continue
		}
		if i := slices.IndexFunc(holds, func(h record.Hold) bool { return h.Device == hold.Device }); i >= 0 {
			holds[i].Grant = record.Grant(gpu.Grant(holds[i].Grant).Plus(gpu.Grant(hold.Grant)))
		} else {
			holds = append(holds, hold)
		}
	}
	return holds
}

// setPods restarts the pods' figures if a pod has come: its use may have been charged to another.
func (h *holding) setPods(pods []record.Pod) {
	grown := slices.ContainsFunc(pods, func(pod record.Pod) bool { return h.pod(pod.UID) < 0 })
	next := make([]podUse, len(pods))
	for i, pod := range pods {
		if next[i].Pod = pod; !grown {
			next[i] = h.pods[h.pod(pod.UID)]
		}
	}
	h.pods = next
}

func (h *holding) pod(uid string) int {
	return slices.IndexFunc(h.pods, func(p podUse) bool { return p.UID == uid })
}

// snapshot returns the accounts as of now, without measurements that are stale.
func (c *gpuAccounts) snapshot() gpuState {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.expire(c.settle())
	c.redescribe()
	s := c.gpuState
	s.holdings, s.ended = slices.Clone(s.holdings), slices.Clone(s.ended)
	return s
}

func (c *gpuAccounts) redescribe() {
	if c.describe != nil && c.gpu != nil {
		c.gpu = c.describe()
	}
}

func (c *gpuAccounts) expire(now time.Time) {
	if c.sampled() && now.Sub(c.sample.End) > c.staleAfter {
		c.forget()
	}
}

func (s *gpuState) sampled() bool {
	return !s.sample.End.IsZero()
}

// forget drops all that was measured, but for the counters.
func (c *gpuAccounts) forget() {
	c.sample, c.utilization, c.memoryUtilization, c.power = gpu.Sample{}, smoothed{}, smoothed{}, smoothed{}
	for i := range c.holdings {
		h := &c.holdings[i]
		h.use, h.idleSince, h.pods = use{}, time.Time{}, slices.Clone(h.pods)
		for j := range h.pods {
			h.pods[j].use = use{}
		}
	}
}
