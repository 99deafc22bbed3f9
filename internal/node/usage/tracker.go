// Package usage runs in kerf-plugin. It samples GPUs, attributes their use to
// claims and pods, counts GPU time, and serves all that as metrics and JSON. It
// also finds processes that use a GPU without a claim.
package usage

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

// MinInterval leaves room above the 100 ms that GPM needs between two samples.
const MinInterval = 200 * time.Millisecond

// MaxInterval leaves room below what the driver remembers. After a longer
// pause, a process that worked early in it would look idle.
const MaxInterval = gpu.SampleHistory - 2*time.Second

// Config is what a Tracker needs.
type Config struct {
	// Interval is the time between samples, up to MaxInterval. With zero, only allocations are tracked.
	Interval time.Duration
	// HostRoot is where the node's / is mounted.
	HostRoot string
	// DCGM adds dcgm-exporter's series, and reads what only they need.
	DCGM  bool
	Clock clock.PassiveClock
}

// Tracker knows what a node's claims hold and use. Its locks cover memory only,
// so no method but Watch and FollowPods waits for anything.
type Tracker struct {
	config Config

	mu     sync.Mutex
	gpus   map[string]*gpuAccounts
	claims map[string]record.Claim
}

// NewTracker returns a tracker of the claims that are prepared already.
func NewTracker(config Config, prepared []record.Claim) *Tracker {
	config.Interval = min(config.Interval, MaxInterval)
	t := &Tracker{config: config, gpus: map[string]*gpuAccounts{}, claims: map[string]record.Claim{}}
	for _, claim := range prepared {
		t.Hold(claim)
	}
	return t
}

// Hold starts a claim's accounts, or updates a claim that has them.
func (t *Tracker) Hold(claim record.Claim) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replace(claim)
	t.claims[claim.UID] = claim
}

// Release ends a claim's accounts. One that is unknown is no error.
func (t *Tracker) Release(uid string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replace(record.Claim{UID: uid})
	delete(t.claims, uid)
}

// setPods does nothing for a claim that has been released meanwhile.
func (t *Tracker) setPods(uid string, pods []record.Pod) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if claim, ok := t.claims[uid]; ok && !slices.Equal(claim.Pods, pods) {
		claim.Pods = pods
		t.replace(claim)
		t.claims[uid] = claim
	}
}

func (t *Tracker) replace(claim record.Claim) {
	uuids := append(claim.GPUs(), t.claims[claim.UID].GPUs()...)
	slices.Sort(uuids)
	for _, uuid := range slices.Compact(uuids) {
		t.accountsOf(uuid).replace(claim)
	}
}

// accountsOf needs the tracker's lock.
func (t *Tracker) accountsOf(uuid string) *gpuAccounts {
	if t.gpus[uuid] == nil {
		t.gpus[uuid] = &gpuAccounts{clock: t.config.Clock, staleAfter: max(3*t.config.Interval, 2*time.Second), gpuState: gpuState{uuid: uuid, settled: t.config.Clock.Now()}}
	}
	return t.gpus[uuid]
}

func (t *Tracker) allAccounts() []*gpuAccounts {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.gpus))
}
