package replay

import "context"

// fill offers each pod once, and measures the cluster at the end.
func (r *run) fill(ctx context.Context) (Seed, error) {
	nodes, pods := r.nodes, r.pods
	if r.Mode != AsIs {
		nodes, pods = shuffled(r.random, nodes), r.resampled()
	}
	c, counts := newCluster(r.Trace, nodes, r.Policy), newTally(r.Trace)
	var assignments []Assignment
	for i, p := range pods {
		if err := ctx.Err(); err != nil {
			return Seed{}, err
		}
		at, placed := c.admit(p.shape)
		counts.add(p.shape, placed)
		if placed && r.Mode == AsIs {
			assignments = append(assignments, newAssignment(p, nodes[at.Node], at.Picks))
		}
		r.reportProgress(float64(i) / float64(len(pods)))
	}
	r.reportProgress(1)
	counts.hold(c.usage, 1)
	return Seed{Figures: counts.figures(), Assignments: assignments}, nil
}

// resampled shuffles the pods, and drops or draws some until they ask for as
// much of the load as they can without passing it.
func (r *run) resampled() []pod {
	pods := shuffled(r.random, r.pods)
	room := int(r.Load * float64(r.capacity()))
	for i := 0; ; i++ {
		if i == len(pods) {
			pods = append(pods, r.draw())
		}
		if room -= r.shapes[pods[i].shape].demand(); room < 0 {
			return pods[:i]
		}
	}
}
