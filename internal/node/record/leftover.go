package record

import (
	"slices"
	"time"
)

// Leftover is what a claim was given earlier, and keeps while a container may have it.
type Leftover struct {
	// Generation is the claim's when containers were given these holds.
	Generation int    `json:"generation"`
	Holds      []Hold `json:"holds"`
	// Since, in Unix milliseconds, is when new containers stopped getting them.
	Since int64 `json:"since"`
}

// AllHolds returns the claim's holds, and those of its leftovers that differ.
func (c Claim) AllHolds() []Hold {
	all := slices.Clip(c.Holds)
	for _, leftover := range c.Leftovers {
		earlier := all
		for _, hold := range leftover.Holds {
			if !slices.Contains(earlier, hold) {
				all = append(all, hold)
			}
		}
	}
	return all
}

// Retired returns the claim with its holds made a leftover.
func (c Claim) Retired(now time.Time) Claim {
	c.Leftovers = slices.Clone(c.Leftovers)
	if len(c.Holds) > 0 {
		c.Leftovers = append(c.Leftovers, Leftover{Generation: c.Generation, Holds: c.Holds, Since: now.UnixMilli()})
	}
	c.Holds = nil
	return c
}
