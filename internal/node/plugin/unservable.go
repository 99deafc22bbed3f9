package plugin

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/gpunode"
	"github.com/kerf-gpu/kerf/internal/node/mps"
	"github.com/kerf-gpu/kerf/internal/node/prepare"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/state"
)

const (
	// failureLife outlasts the kubelet's pause between attempts.
	failureLife = 5 * time.Minute
	// driverGrace lets a containerised driver come up after a reboot.
	driverGrace = 10 * time.Minute
)

// failure is a claim whose last Prepare failed.
type failure struct {
	v1alpha1.UnservableClaim
	devices []string
	at      time.Time
	// termsDiffer says that others share one of the devices on terms that the next pod would avoid.
	termsDiffer bool
	// avoidsNoMPS says that it failed for want of kerf-mps, and that the next pod would avoid such a node.
	avoidsNoMPS bool
}

// failures are kept in memory only: the kubelet repeats each of them.
type failures struct {
	driver string

	mu      sync.Mutex
	byClaim map[types.UID]failure
}

func newFailures(driver string) *failures {
	return &failures{driver: driver, byClaim: map[types.UID]failure{}}
}

// note takes in the result of a Prepare.
func (f *failures) note(claim *resourceapi.ResourceClaim, err error) {
	if err == nil {
		f.forget(claim.UID)
		return
	}
	failed := failure{at: time.Now(), UnservableClaim: v1alpha1.UnservableClaim{
		ClaimReference: v1alpha1.ClaimReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID},
		Message:        err.Error(),
	}}
	failed.termsDiffer = f.termsDiffer(claim, err)
	failed.avoidsNoMPS = errors.Is(err, mps.ErrNoSupervisor) && sharing.SelectsMPSSupport(claim.Spec.Devices)
	failed.devices = devicesOf(claim, f.driver)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.byClaim[claim.UID] = failed
}

// termsDiffer is false where the next pod would fare no better: if the holder is a claim
// of the same pod, or if no selectors told the scheduler of the terms. The claim
// for an extended resource gets those only after the scheduler has chosen.
func (f *failures) termsDiffer(claim *resourceapi.ResourceClaim, err error) bool {
	conflict, ok := errors.AsType[*state.ConflictError](err)
	if !ok || !conflict.Disagrees || claim.Annotations[resourceapi.ExtendedResourceClaimAnnotation] == "true" ||
		slices.ContainsFunc(prepare.PodsOf(claim), func(pod record.Pod) bool { return slices.Contains(conflict.Holder.Pods, pod) }) {
		return false
	}
	for terms := range sharing.TermsAsked(f.driver, claim.Spec.Devices) {
		if terms != (gpu.Terms{}) {
			return true
		}
	}
	return false
}

func (f *failures) forget(uid types.UID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.byClaim, uid)
}

func (f *failures) list() []failure {
	f.mu.Lock()
	defer f.mu.Unlock()
	maps.DeleteFunc(f.byClaim, func(_ types.UID, failed failure) bool { return time.Since(failed.at) > failureLife })
	return slices.SortedFunc(maps.Values(f.byClaim), func(a, b failure) int { return cmp.Compare(a.UID, b.UID) })
}

// unservable picks the failures that a new pod would escape. Evicting for any
// other, such as a bad config, would only repeat it.
func (v view) unservable(offerings []supply.Offering) []v1alpha1.UnservableClaim {
	if v.Problem != nil && v.uptime < driverGrace {
		return nil
	}
	var claims []v1alpha1.UnservableClaim
	for _, failed := range v.failures {
		if failed.termsDiffer || failed.avoidsNoMPS && v.outages.mps != "" ||
			slices.ContainsFunc(failed.devices, func(name string) bool { return !v.allocatable(offerings, name, failed.UID) }) {
			claims = append(claims, failed.UnservableClaim)
		}
	}
	return claims
}

// allocatable says whether the scheduler could hand out a device again, once
// the claim that has it is gone.
func (v view) allocatable(offerings []supply.Offering, name string, claim types.UID) bool {
	i := slices.IndexFunc(v.gpus, func(g gpuView) bool { return g.GPU.Owns(name) })
	if i < 0 {
		return false
	}
	g := v.gpus[i]
	d, ok := g.GPU.Device(name)
	return ok && slices.Contains(offerings[i].Available(), d) &&
		!slices.ContainsFunc(g.troubles, func(t trouble) bool { return t.Blocks(d) }) &&
		!slices.ContainsFunc(g.allocations, func(a gpunode.Allocation) bool { return a.Claim.UID != claim && d.Conflicts(a.Device) })
}
