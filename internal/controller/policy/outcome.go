package policy

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// Outcome is what one policy comes to over a whole cluster.
type Outcome struct {
	policy             *compiled
	selected, governed int32
	// profiles are those of the governed GPUs.
	profiles sets.Set[string]
	// overlaps counts GPUs.
	overlaps map[overlap]int
	// failures counts the GPUs on which a selector gave an error.
	failures     int
	firstFailure error
}

// overlap is another policy that selects a GPU too, and the one that governs it.
type overlap struct{ other, winner string }

// Evaluate returns each policy's outcome by name. The order of nodes does not matter.
func (s *Set) Evaluate(ctx context.Context, nodes []Node) map[string]*Outcome {
	outcomes := make(map[string]*Outcome, len(s.policies))
	for _, policy := range s.policies {
		outcomes[policy.name] = &Outcome{policy: policy, profiles: sets.New[string](), overlaps: map[overlap]int{}}
	}
	for _, node := range slices.SortedFunc(slices.Values(nodes), func(a, b Node) int { return cmp.Compare(a.Name, b.Name) }) {
		for _, gpu := range node.GPUs {
			var contenders []*Outcome
			device := s.device(gpu)
			for _, policy := range s.policies {
				outcome := outcomes[policy.name]
				selected, err := policy.selects(ctx, node.Labels, device)
				if err != nil {
					outcome.failures++
					outcome.firstFailure = cmp.Or(outcome.firstFailure, fmt.Errorf("%s of %s: %w", gpu.Name, node.Name, err))
				}
				if selected {
					contenders = append(contenders, outcome)
				}
			}
			award(gpu, contenders)
		}
	}
	return outcomes
}

// award gives a GPU to the first of the policies that select it.
func award(gpu v1alpha1.GPUStatus, contenders []*Outcome) {
	if len(contenders) == 0 {
		return
	}
	winner := contenders[0]
	winner.governed++
	winner.profiles.Insert(gpu.Profiles...)
	for _, outcome := range contenders {
		outcome.selected++
		for _, other := range contenders {
			if other != outcome {
				outcome.overlaps[overlap{other: other.policy.name, winner: winner.policy.name}]++
			}
		}
	}
}
