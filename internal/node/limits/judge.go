package limits

import (
	"cmp"
	"slices"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// Allowance is what the users of a share may take beyond it. NVML counts a
// process's CUDA context, which the program neither asks for nor sees. Its size
// depends on the GPU and the libraries, so this is an estimate.
const Allowance = 640 * gpu.MiB

// Excess is by how much some containers are wrong.
type Excess struct {
	// Own is what the container uses, and Used what all do that count against Limit.
	Own, Used int64
	// Limit leaves out the Allowance.
	Limit int64
	// Unstated says that the shares have no limit, and Limit is what is promised to nobody.
	Unstated bool
}

type verdict struct {
	*container
	Excess
}

// trial decides who must go on one GPU. It counts a container no more once that must.
type trial struct {
	verdicts []verdict
	users    map[*share][]*container
}

// judge takes the containers whose owners are certain, and the memory that no stated share has.
func judge(all []*container, unpromised int64) []verdict {
	t := trial{users: make(map[*share][]*container, len(all))}
	for _, c := range all {
		for _, s := range c.shares {
			t.users[s] = append(t.users[s], c)
		}
	}
	// One with fewer shares comes first, or its excess would be blamed on one with more.
	slices.SortFunc(all, func(a, b *container) int {
		return cmp.Or(cmp.Compare(len(a.shares), len(b.shares)), cmp.Compare(a.ID, b.ID))
	})
	var unlimited []*container
	for _, c := range all {
		if !c.limited() {
			unlimited = append(unlimited, c)
			continue
		}
		for largest, used := t.within(c); used > c.granted()+Allowance; largest, used = t.within(c) {
			t.convict(largest, Excess{Used: used, Limit: c.granted()})
		}
	}
	for t.protectPromises(unlimited, unpromised) {
		continue
	}
	return t.verdicts
}

// within adds up the containers that have no share but those of c.
func (t *trial) within(c *container) (largest *container, used int64) {
	for _, s := range c.shares {
		for _, other := range t.users[s] {
			if other.shares[0] != s || other.convicted || slices.ContainsFunc(other.shares, func(s *share) bool { return !slices.Contains(c.shares, s) }) {
				continue
			}
			if used += other.used; largest == nil || other.used > largest.used {
				largest = other
			}
		}
	}
	return largest, used
}

// protectPromises convicts one container, if those without a limit take more than
// is promised to nobody. It spares any that keeps to what the scheduler counted for it.
func (t *trial) protectPromises(unlimited []*container, unpromised int64) bool {
	var (
		taken, worst int64
		culprit      *container
	)
	for _, c := range unlimited {
		if c.convicted {
			continue
		}
		taken += max(0, c.used-c.stated())
		if largest, used := t.within(c); used-c.granted()-Allowance > worst {
			culprit, worst = largest, used-c.granted()-Allowance
			if largest.limited() {
				culprit = c
			}
		}
	}
	if culprit == nil || taken <= unpromised+Allowance {
		return false
	}
	t.convict(culprit, Excess{Used: taken, Limit: unpromised, Unstated: true})
	return true
}

func (t *trial) convict(c *container, excess Excess) {
	c.convicted, excess.Own = true, c.used
	t.verdicts = append(t.verdicts, verdict{c, excess})
}

func (c *container) limited() bool {
	return !slices.ContainsFunc(c.shares, func(s *share) bool { return s.Memory != record.MemoryStated })
}

// granted is what the scheduler counted for the container's shares.
func (c *container) granted() (bytes int64) {
	for _, s := range c.shares {
		bytes += s.Grant.MemoryBytes
	}
	return bytes
}

func (c *container) stated() (bytes int64) {
	for _, s := range c.shares {
		if s.Memory == record.MemoryStated {
			bytes += s.Grant.MemoryBytes
		}
	}
	return bytes
}
