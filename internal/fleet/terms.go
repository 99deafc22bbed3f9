package fleet

import (
	"hash/maphash"
	"maps"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// A share's term is what all sharers of its GPU must agree on: the time-slice interval
// or, under MPS, the tenant (gpu.Terms).
//
// A set of allocations has no place for the terms of shares, so they travel as
// two capacities that no device has, and that upstream's allocator passes over.
const (
	termCount resourceapi.QualifiedName = "kerf.dev/termCount"
	termSum   resourceapi.QualifiedName = "kerf.dev/termSum"
)

// hashOf is one share's term. The hash is short enough that those of all sharers of a GPU can be added up.
func hashOf(term string) placement.Terms {
	const spareBits = 16
	if term == "" {
		return placement.Terms{}
	}
	return placement.Terms{Count: 1, Sum: int64(maphash.String(seed, term) >> spareBits)}
}

// termOf returns what a share adds to a set of allocations for its term, if it has one.
func termOf(claim *resourceapi.ResourceClaim, result resourceapi.DeviceRequestAllocationResult) map[resourceapi.QualifiedName]resource.Quantity {
	if result.ShareID == nil {
		return nil
	}
	// A shareable device's name ends in its form: see gpu.DeviceName.
	form := gpu.Form(result.Device[strings.LastIndexByte(result.Device, '-')+1:])
	term := hashOf(sharing.TermsHeld(claim, result).On(form))
	if term.Count == 0 {
		return nil
	}
	return map[resourceapi.QualifiedName]resource.Quantity{
		termCount: *resource.NewQuantity(term.Count, resource.DecimalSI),
		termSum:   *resource.NewQuantity(term.Sum, resource.DecimalSI),
	}
}

// Share returns what a result of Held consumes of its device's capacities.
func Share(result resourceapi.DeviceRequestAllocationResult) map[resourceapi.QualifiedName]resource.Quantity {
	consumed := maps.Clone(result.ConsumedCapacity)
	delete(consumed, termCount)
	delete(consumed, termSum)
	return consumed
}

// HeldTerms are the terms of one claim's shares.
type HeldTerms []structured.DeviceConsumedCapacity

// TermsOf reads those of an allocated claim.
func TermsOf(claim *resourceapi.ResourceClaim) (terms HeldTerms) {
	for _, result := range Held(claim) {
		if _, has := result.ConsumedCapacity[termCount]; has {
			id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
			terms = append(terms, structured.NewDeviceConsumedCapacity(id, termOf(claim, result)))
		}
	}
	return terms
}

// AddTo completes a set of allocations that Allocate did not make.
func (terms HeldTerms) AddTo(allocated *structured.AllocatedState) {
	for _, term := range terms {
		if _, held := allocated.AggregatedCapacity[term.DeviceID]; held {
			allocated.AggregatedCapacity.Insert(term)
		}
	}
}

// Closed returns picks that fill each shared device of the node whose sharers
// disagree with some confined claims. Holding them keeps upstream's allocator
// off it, which would otherwise go by attributes that lag.
func (m *Machine) Closed(node *placement.Node, claims []resourceapi.DeviceClaim) (picks []placement.Pick) {
	for i, g := range node.GPUs {
		for device := range g.Held().All() {
			capacity := g.Board.Device(device).Capacity
			if capacity != (placement.Amounts{}) && !agrees(g, formOf(m.published[i].board.devices[device]), m.slice.Spec.Driver, claims) {
				picks = append(picks, placement.Pick{GPU: i, Device: device, Amounts: capacity})
			}
		}
	}
	return picks
}

func agrees(g placement.GPUState, form gpu.Form, driver string, claims []resourceapi.DeviceClaim) bool {
	for _, claim := range claims {
		for terms := range sharing.TermsAsked(driver, claim) {
			if !g.Agrees(hashOf(terms.On(form))) {
				return false
			}
		}
	}
	return true
}

// showPickedTerms replaces the published terms, which may lag, in the copies that Steer offers.
func (m *Machine) showPickedTerms(offered []resourceapi.Device, picks []placement.Pick) {
	for _, pick := range picks {
		for i := range offered {
			if terms := pick.Amounts.Terms(); terms.Count > 0 && offered[i].Name == m.published[pick.GPU].names[pick.Device] {
				showTerms(&offered[i], terms)
			}
		}
	}
}

// showTerms gives a device the interval that it is about to have, so that requests of
// one pod for different intervals do not share it.
func showTerms(device *resourceapi.Device, picked placement.Terms) {
	form, shown := formOf(device), ""
	for _, interval := range []gpu.TimeSlice{gpu.TimeSliceDefault, gpu.TimeSliceShort, gpu.TimeSliceMedium, gpu.TimeSliceLong} {
		if form == gpu.Shared && hashOf(string(interval)) == picked {
			shown = string(interval)
		}
	}
	device.Attributes = maps.Clone(device.Attributes)
	device.Attributes[resourceapi.QualifiedName(form.TermAttribute())] = resourceapi.DeviceAttribute{StringValue: &shown}
}
