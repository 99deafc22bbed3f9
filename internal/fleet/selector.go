package fleet

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet/sharing"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

// selector is a request for one device, joined with its class.
type selector struct {
	fleet *Fleet
	// request has all but the expressions.
	request resourceapi.ExactDeviceRequest
	// byBoard hold for a whole board alike. byIdentity are evaluated on each GPU.
	byBoard, byIdentity []*expression
	// ours says that it requires the fleet's driver, and light that it is within lightCost.
	ours, light bool
	// tooCostly is set for good by the first device on which it goes over the limit.
	tooCostly bool
	// terms are compared with those of the allocations, because a device's attributes lag behind.
	terms gpu.Terms
}

// match is a selector's result. An error is upstream's to report.
type match struct {
	placement.Offer
	failed bool
}

// selectorOf returns the same pointer for like requests, or an Unjudged. It
// evaluates the selector on every GPU, so that Offer need not.
func (f *Fleet) selectorOf(request resourceapi.ExactDeviceRequest, class *resourceapi.DeviceClass) (*selector, error) {
	s, err := f.compiled(request, class)
	if err != nil {
		return nil, err
	}
	if !s.ours {
		return nil, OtherDriver
	}
	if err := s.sample(); err != nil {
		return nil, err
	}
	if len(s.byIdentity) > 0 {
		for _, p := range f.published {
			if err := s.prepare(p); err != nil {
				return nil, err
			}
		}
	}
	return s, nil
}

func (f *Fleet) compiled(request resourceapi.ExactDeviceRequest, class *resourceapi.DeviceClass) (*selector, error) {
	request.Count, request.AllocationMode = 1, resourceapi.DeviceAllocationModeExactCount
	request.Selectors = slices.Concat(class.Spec.Selectors, request.Selectors)
	key, err := request.Marshal()
	if err != nil {
		return nil, SpecialRequest
	}
	if known, ok := f.selectors.Get(string(key)); ok {
		return known.(*selector), nil
	}
	s := &selector{fleet: f, request: request}
	s.request.Selectors = nil
	var worst, length uint64
	for _, source := range request.Selectors {
		if source.CEL == nil {
			return nil, BadSelector
		}
		if sharing.ReadTerm(f.driver, source.CEL.Expression, &s.terms) {
			continue
		}
		if _, known := f.expressions.Get(source.CEL.Expression); !known && f.givesUp() {
			return nil, OutOfTime
		}
		e := f.expressionOf(source.CEL.Expression)
		if e.refused != nil {
			return nil, e.refused
		}
		s.ours, worst, length = s.ours || e.ours, worst+min(e.MaxCost, maxCost), length+uint64(len(e.Expression))
		if e.readsIdentity {
			s.byIdentity = append(s.byIdentity, e)
		} else {
			s.byBoard = append(s.byBoard, e)
		}
	}
	s.light = worst <= lightCost && length <= lightLength && len(request.Selectors) <= lightExpressions
	f.selectors.Add(string(key), s)
	return s, nil
}

// sample evaluates the selector on each board, and on one GPU of each. Its error is TooCostly or OutOfTime.
func (s *selector) sample() error {
	for _, b := range s.fleet.boards {
		if _, known := b.matches[s]; !known && !s.tooCostly && s.fleet.givesUp() {
			return OutOfTime
		}
		s.onBoard(b)
	}
	if s.tooCostly {
		return TooCostly
	}
	if len(s.byIdentity) == 0 {
		return nil
	}
	seen := map[*board]bool{}
	for _, p := range s.fleet.published {
		if !seen[p.board] {
			seen[p.board] = true
			if err := s.prepare(p); err != nil {
				return err
			}
		}
	}
	return nil
}

// prepare evaluates the selector on one GPU, unless time is up.
func (s *selector) prepare(p *publishedGPU) error {
	if _, known := p.matches[s]; !known && s.fleet.givesUp() {
		return OutOfTime
	}
	if s.onGPU(p); s.tooCostly {
		return TooCostly
	}
	return nil
}

// Heavy implements placement.MaybeHeavy.
func (s *selector) Heavy() bool { return !s.light }

// Offer implements placement.Selector.
func (s *selector) Offer(hardware *placement.Hardware) placement.Offer {
	current, known := s.fleet.published[hardware]
	if !known {
		return placement.Offer{}
	}
	return s.onGPU(current).Offer
}

// fails says whether an expression ends in an error on any device.
func (s *selector) fails() bool {
	for _, b := range s.fleet.boards {
		if s.onBoard(b).failed {
			return true
		}
	}
	if len(s.byIdentity) > 0 {
		for _, p := range s.fleet.published {
			if s.onGPU(p).failed {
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
			if !s.selects(s.byBoard, device, device.Attributes, &m) {
				continue
			}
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
			m.Amounts[i] = consumedBy(result, device).On(hashOf(s.terms.On(formOf(device))))
		}
		return m
	})
}

func (s *selector) onGPU(p *publishedGPU) match {
	m := s.onBoard(p.board)
	if len(s.byIdentity) == 0 {
		return m
	}
	const perGPU = 32
	return s.remembered(&p.matches, perGPU, func() match {
		var left placement.DeviceSet
		for i := range m.Devices.All() {
			if s.selects(s.byIdentity, p.board.devices[i], p.attributesOf(i), &m) {
				left = left.With(i)
			}
		}
		m.Devices = left
		return m
	})
}

// selects says whether all expressions hold for a device. It records in m if one fails.
func (s *selector) selects(expressions []*expression, d *resourceapi.Device, values attributes, m *match) bool {
	if s.tooCostly {
		return false
	}
	matches, err := evaluate(expressions, cel.Device{
		Driver: s.fleet.driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: values, Capacity: d.Capacity,
	})
	m.failed, s.tooCostly = m.failed || err != nil, errors.Is(err, TooCostly)
	return matches
}

func (s *selector) remembered(matches *map[*selector]match, limit int, evaluate func() match) match {
	m, known := (*matches)[s]
	if !known {
		if *matches == nil {
			*matches = map[*selector]match{}
		}
		// Only one makes way, so that a run of new selectors does not have all others evaluated again.
		for other := range *matches {
			if len(*matches) < limit {
				break
			}
			delete(*matches, other)
		}
		m = evaluate()
		(*matches)[s] = m
	}
	return m
}

// allocate offers upstream's allocator one free device, so that taints
// and the rounding of capacities mean exactly what they mean to it.
func (s *selector) allocate(device resourceapi.Device) (*resourceapi.DeviceRequestAllocationResult, error) {
	device.ConsumesCounters = nil
	node := &corev1.Node{}
	node.Name = "any"
	slice := &resourceapi.ResourceSlice{Spec: resourceapi.ResourceSliceSpec{
		Driver: s.fleet.driver, NodeName: &node.Name, Pool: resourceapi.ResourcePool{ResourceSliceCount: 1}, Devices: []resourceapi.Device{device},
	}}
	claim := &resourceapi.ResourceClaim{}
	claim.Spec.Devices.Requests = []resourceapi.DeviceRequest{{Name: "any", Exactly: &s.request}}

	// The class's selectors have been evaluated.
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
