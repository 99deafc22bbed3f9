package access

import (
	"maps"
	"time"
)

// Any pod can reach the port, and must not load the API server through it.
// One address uses up its own ration long before that of all.
var (
	perAddress = ration{burst: 10, every: 5 * time.Second}
	overall    = ration{burst: 100, every: 200 * time.Millisecond}
)

// ration is a token bucket whose state is the time at which it is full again.
// Unlike rate.Limiter, that can take a token back.
type ration struct {
	burst int
	every time.Duration
}

func (r ration) take(full, now time.Time) (time.Time, bool) {
	if full.Before(now) {
		full = now
	}
	full = full.Add(r.every)
	return full, full.Sub(now) <= time.Duration(r.burst)*r.every
}

// failures rations the reviews that admit nobody.
type failures struct {
	all       time.Time
	byAddress map[string]time.Time
}

func (f *failures) charge(address string, now time.Time) bool {
	own, ownLeft := perAddress.take(f.byAddress[address], now)
	all, anyLeft := overall.take(f.all, now)
	if !ownLeft || !anyLeft {
		return false
	}
	maps.DeleteFunc(f.byAddress, func(_ string, full time.Time) bool { return full.Before(now) })
	f.byAddress[address], f.all = own, all
	return true
}

func (f *failures) refund(address string) {
	f.byAddress[address], f.all = f.byAddress[address].Add(-perAddress.every), f.all.Add(-overall.every)
}
