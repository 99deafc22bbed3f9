package packing

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// exactRanks is how many of the best nodes get a score of their own. Scores end
// at 100, and the order of the rest matters only if the pod prefers them.
const exactRanks = 50

// PreScore ranks the nodes that passed: by the firstAvailable entry that they
// serve, then by cost, then by name.
func (p *Plugin) PreScore(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) *fwk.Status {
	a, found := attemptIn(state)
	if !found {
		return fwk.NewStatus(fwk.Skip)
	}
	ranked := make([]*candidate, 0, len(nodes))
	for _, node := range nodes {
		c := a.candidates[node.Node().Name]
		if c == nil {
			continue
		}
		c.score, c.cost.Waste = 0, c.cost.Waste+c.openness
		if a.upstreamReason() != "" {
			var status *fwk.Status
			if c.score, status = p.DynamicResources.Score(ctx, state, pod, node); !status.IsSuccess() {
				return status
			}
		}
		ranked = append(ranked, c)
	}
	slices.SortFunc(ranked, func(a, b *candidate) int {
		if order := cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.tier(), b.tier()), cmp.Compare(a.option, b.option), a.cost.Compare(b.cost)); order != 0 {
			return order
		}
		return cmp.Compare(a.name, b.name)
	})
	for rank, c := range ranked {
		if rest := int64(rank - exactRanks); rest > 0 {
			c.score = fwk.MaxScore - exactRanks - rest*(fwk.MaxScore-exactRanks)/int64(len(ranked)-exactRanks)
		} else {
			c.score = fwk.MaxScore - int64(rank)
		}
	}
	return nil
}

// tier puts last the nodes that upstream judges, as their costs do not compare with the
// others'.
func (c *candidate) tier() int {
	if c.byUpstream {
		return 1
	}
	return 0
}

// Score returns what PreScore worked out.
func (p *Plugin) Score(_ context.Context, state fwk.CycleState, _ *corev1.Pod, node fwk.NodeInfo) (int64, *fwk.Status) {
	if _, c := candidateIn(state, node.Node().Name); c != nil {
		return c.score, nil
	}
	return fwk.MinScore, nil
}

// ScoreExtensions is nil, as the scores need no normalising.
func (*Plugin) ScoreExtensions() fwk.ScoreExtensions { return nil }
