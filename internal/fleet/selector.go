package fleet

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/placement"
)

// selector is a request for one device, joined with its class.
type selector struct {
	fleet *Fleet
	// request has the expressions that hold for a whole board alike.
	request resourceapi.ExactDeviceRequest
	// byIdentity are the others, which are evaluated on each GPU.
	byIdentity []string
}

// match is a selector's result. An error is upstream's to report.
type match struct {
	placement.Offer
	failed bool
}

// selectorOf returns the same pointer for like requests, or an Unjudged.
func (f *Fleet) selectorOf(request resourceapi.ExactDeviceRequest, class *resourceapi.DeviceClass) (*selector, error) {
	request.Count, request.AllocationMode = 1, resourceapi.DeviceAllocationModeExactCount
	request.Selectors = slices.Concat(class.Spec.Selectors, request.Selectors)
	key, err := request.Marshal()
	if err != nil {
		return nil, SpecialRequest
	}
	if known, ok := f.selectors.Get(string(key)); ok {
		return known.(*selector), nil
	}
	s, ours := &selector{fleet: f, request: request}, false
	s.request.Selectors = nil
	for _, source := range request.Selectors {
		if source.CEL == nil {
			return nil, BadSelector
		}
		syntax := f.syntax(source.CEL.Expression)
		if syntax == nil {
			return nil, BadSelector
		}
		ours = ours || requiresDriver(syntax, f.driver)
		if mayReadIdentity(syntax) {
			s.byIdentity = append(s.byIdentity, source.CEL.Expression)
		} else {
			s.request.Selectors = append(s.request.Selectors, source)
		}
	}
	if !ours {
		return nil, OtherDriver
	}
	f.selectors.Add(string(key), s)
	return s, nil
}

// Offer implements placement.Selector.
func (s *selector) Offer(c *placement.Card) placement.Offer {
	current, known := s.fleet.cards[c]
	if !known {
		return placement.Offer{}
	}
	return s.onCard(current).Offer
}

// fails says whether an expression ends in an error on any device.
func (s *selector) fails() bool {
	for _, b := range s.fleet.boards {
		if s.onBoard(b).failed {
			return true
		}
	}
	if len(s.byIdentity) > 0 {
		for _, c := range s.fleet.cards {
			if s.onCard(c).failed {
				return true
			}
		}
	}
	return false
}

func (s *selector) onBoard(b *board) match {
	return s.remembered(&b.matches, maxSelectors, func() match {
		var m match
		for i, device := range b.devices {
			result, err := s.allocate(*device)
			m.failed = m.failed || err != nil
			if result == nil {
				continue
			}
			m.Devices = m.Devices.With(i)
			if result.ShareID == nil {
				continue
			}
			if m.Amounts == nil {
				m.Amounts = make([]placement.Amounts, len(b.devices))
			}
			m.Amounts[i] = consumedBy(result, device)
		}
		return m
	})
}

func (s *selector) onCard(c *card) match {
	m := s.onBoard(c.board)
	if len(s.byIdentity) == 0 {
		return m
	}
	const perCard = 32
	return s.remembered(&c.matches, perCard, func() match {
		for _, expression := range s.byIdentity {
			compiled := s.fleet.cel.GetOrCompile(expression)
			var left placement.DeviceSet
			for i := range m.Devices.All() {
				d := c.board.devices[i]
				matches, _, err := compiled.DeviceMatches(context.Background(), cel.Device{
					Driver: s.fleet.driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: c.attributesOf(i), Capacity: d.Capacity,
				})
				m.failed = m.failed || err != nil
				if matches {
					left = left.With(i)
				}
			}
			m.Devices = left
		}
		return m
	})
}

func (s *selector) remembered(matches *map[*selector]match, limit int, evaluate func() match) match {
	m, known := (*matches)[s]
	if !known {
		if *matches == nil || len(*matches) >= limit {
			*matches = map[*selector]match{}
		}
		m = evaluate()
		(*matches)[s] = m
	}
	return m
}

// allocate offers upstream's allocator one free device, so that expressions,
// taints and the rounding of capacities mean exactly what they mean to it.
func (s *selector) allocate(device resourceapi.Device) (*resourceapi.DeviceRequestAllocationResult, error) {
	device.ConsumesCounters = nil
	node := &corev1.Node{}
	node.Name = "any"
	slice := &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{
		Driver: s.fleet.driver, NodeName: &node.Name, Pool: resourceapi.ResourcePool{ResourceSliceCount: 1}, Devices: []resourceapi.Device{device},
	}}
	claim := &resourceapi.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "any", Exactly: &s.request}}

	// The request already has its class's selectors.
	classes := Classes{s.request.DeviceClassName: {}}

	ctx := context.Background()
	allocator, err := structured.NewAllocator(ctx, s.fleet.features, structured.AllocatedState{}, classes, []*resourceapi.ResourceSlice{slice}, s.fleet.cel)
	if err != nil {
		return nil, err
	}
	allocations, err := allocator.Allocate(ctx, node, []*resourceapi.ResourceClaim{claim})
	if len(allocations) == 0 {
		return nil, err
	}
	return &allocations[0].Devices.Results[0], nil
}
