package history

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
)

// piece is some of the window on one GPU.
type piece struct {
	uuid       string
	start, end time.Time
}

// merge joins the sources, which both have samples if Kerf was installed in the window or runs beside dcgm-exporter.
// At a time when both have a pod, Kerf's series count.
func (h *History) merge(ctx context.Context, client *prom.Client, kerfs, exporters []found, live *Live) (map[Object][]Use, error) {
	gpus, uses := map[string]GPU{}, map[Object][]Use{}
	for _, f := range kerfs {
		for _, g := range f.gpus {
			g.kerfsNode = g.Node
			gpus[g.UUID] = g
		}
		for pod, some := range f.uses {
			uses[pod] = append(uses[pod], some...)
		}
	}
	own, rest, slack := maps.Clone(uses), map[piece][]Object{}, staleness+probeStep(h.End.Sub(h.Start))
	for _, f := range exporters {
		for _, g := range f.gpus {
			if other, seen := gpus[g.UUID]; !seen || g.Covered > other.Covered*11/10 {
				g.kerfsNode = other.kerfsNode
				gpus[g.UUID] = g
			}
		}
		for pod, some := range f.uses {
			for _, u := range some {
				pieces, all := outside(u, own[pod], slack)
				if all {
					uses[pod] = append(uses[pod], u)
				}
				for _, p := range pieces {
					if !slices.Contains(rest[p], pod) {
						rest[p] = append(rest[p], pod)
					}
				}
			}
		}
	}
	h.GPUs = slices.Collect(maps.Values(gpus))

	// A peak or a quantile cannot be cut, so the pieces are read again.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(prom.ParallelQueries)
	var mu sync.Mutex
	for p, pods := range rest {
		group.Go(func() error {
			s := &shard{client: client, start: slices.MaxFunc([]time.Time{h.Start, p.start}, time.Time.Compare), end: p.end, uuids: []string{p.uuid}, uuidLabel: dcgmUUID}
			f := readDCGM(ctx, s, live)
			mu.Lock()
			defer mu.Unlock()
			for _, pod := range pods {
				uses[pod] = append(uses[pod], f.uses[pod]...)
			}
			return s.err
		})
	}
	return uses, group.Wait()
}

// outside says that all of a use is outside the others' time, or else returns the pieces that are.
// Times are known to within slack.
func outside(u Use, others []Use, slack time.Duration) (pieces []piece, all bool) {
	if u.First.IsZero() {
		return nil, !slices.ContainsFunc(others, func(other Use) bool { return other.UUID == u.UUID })
	}
	from, all := u.First, true
	// The first sample may be a little before the first probe.
	start := from.Add(-slack)
	for _, other := range slices.SortedFunc(slices.Values(others), func(a, b Use) int { return a.First.Compare(b.First) }) {
		if other.First.IsZero() || other.Last.Before(from) || other.First.After(u.Last) {
			continue
		}
		if all = false; other.First.Sub(from) > slack {
			pieces = append(pieces, piece{u.UUID, start, other.First.Add(staleness - slack)})
		}
		from, start = other.Last, other.Last
	}
	if !all && u.Last.Sub(from) > slack {
		pieces = append(pieces, piece{u.UUID, start, u.Last})
	}
	return pieces, all
}
