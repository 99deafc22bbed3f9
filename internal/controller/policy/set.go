package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// Node is what policies see of a node.
type Node struct {
	Name   string
	Labels labels.Set
	GPUs   []v1alpha1.GPUStatus
}

// Set is all the policies of a cluster. It is safe for concurrent use.
type Set struct {
	driver string
	// policies are in order of precedence.
	policies []*compiled
}

// Compile prepares policies for the GPUs of a driver. It cannot fail: an invalid
// policy selects nothing, or withholds all that it might, and its [Outcome] says why.
func Compile(driver string, policies []v1alpha1.GPUPolicy) *Set {
	s := &Set{driver: driver}
	for i := range policies {
		s.policies = append(s.policies, compile(&policies[i]))
	}
	slices.SortFunc(s.policies, byPrecedence)
	return s
}

func byPrecedence(a, b *compiled) int {
	switch {
	case a.spec.Withheld == b.spec.Withheld:
		return cmp.Or(cmp.Compare(b.spec.Priority, a.spec.Priority), cmp.Compare(a.name, b.name))
	case a.spec.Withheld:
		return -1
	default:
		return 1
	}
}

// Plan returns an entry for each of a node's GPUs, in their order.
func (s *Set) Plan(ctx context.Context, node Node) []v1alpha1.GPUPlan {
	var plans []v1alpha1.GPUPlan
	for _, gpu := range node.GPUs {
		plan, device := v1alpha1.GPUPlan{UUID: gpu.UUID}, s.device(gpu)
		for _, policy := range s.policies {
			// The answer holds despite an error, which Evaluate reports.
			if selected, _ := policy.selects(ctx, node.Labels, device); selected {
				plan.Policy, plan.GPUSettings = policy.name, *policy.spec.GPUSettings.DeepCopy()
				break
			}
		}
		plans = append(plans, plan)
	}
	return plans
}

// device is a GPU as a claim's selector sees its device of type gpu.
func (s *Set) device(gpu v1alpha1.GPUStatus) cel.Device {
	return cel.Device{
		Driver:     s.driver,
		Attributes: gpu.Attributes,
		Capacity:   map[resourceapi.QualifiedName]resourceapi.DeviceCapacity{"memory": {Value: gpu.Memory}},
	}
}

// selects answers even when it returns an error. What cannot be decided counts
// as true in a policy that withholds, and as false in any other.
func (c *compiled) selects(ctx context.Context, node labels.Set, device cel.Device) (selected bool, failure error) {
	if len(c.faults) > 0 && !c.spec.Withheld || !c.nodes.Matches(node) {
		return false, nil
	}
	for _, s := range c.selectors {
		matches, _, err := s.program.DeviceMatches(ctx, device)
		if err != nil {
			matches, failure = c.spec.Withheld, cmp.Or(failure, fmt.Errorf("%s: %w", s.path, err))
		}
		if !matches {
			return false, failure
		}
	}
	return true, failure
}
