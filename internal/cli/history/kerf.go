package history

import (
	"context"
	"fmt"
	"math"

	"github.com/prometheus/common/model"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

var (
	kerfGPUMemory = gauge{"kerf_gpu_memory_used_bytes", 1, math.MaxInt64 / 2}
	kerfGPUBusy   = gauge{"kerf_gpu_utilization_ratio", 1, 2}
	kerfPodMemory = gauge{"kerf_pod_memory_used_bytes", 1, math.MaxInt64 / 2}
	kerfPodBusy   = gauge{"kerf_pod_utilization_ratio", 1, 2}

	kerfPodLabels = "uuid,claim_uid,device,type,profile," + withExported("namespace", "pod")
)

// holding is one device of a claim.
type holding struct{ uuid, claimUID, device string }

func holdingOf(labels model.Metric) holding {
	return holding{string(labels["uuid"]), string(labels["claim_uid"]), string(labels["device"])}
}

func every(*row) bool { return true }

func readKerf(ctx context.Context, s *shard, _ *Live) found {
	highest := func(metric, by string, visit func(model.Metric, float64)) {
		s.each(ctx, fmt.Sprintf("max by (%s) (last_over_time(%s[%s]))", by, s.selector(metric), s.span()), visit)
	}
	gpus, memories := map[string]*GPU{}, map[string]int64{}
	ofGPUs := s.memory(ctx, kerfGPUMemory, "uuid")
	s.compute(ctx, ofGPUs, kerfGPUBusy, "uuid", every)
	for _, r := range ofGPUs {
		gpus[string(r.labels["uuid"])] = &GPU{UUID: string(r.labels["uuid"]), Figures: r.Figures}
	}
	highest("kerf_gpu_memory_total_bytes", "uuid", func(labels model.Metric, bytes float64) { memories[string(labels["uuid"])] = int64(bytes) })
	highest("kerf_gpu_info", "uuid,model,"+withExported("node"), func(labels model.Metric, _ float64) {
		if g := gpus[string(labels["uuid"])]; g != nil {
			g.Node, g.Board = max(g.Node, prom.Label(labels, "node")), NewBoard(string(labels["model"]), memories[g.UUID])
		}
	})
	fractions, granted := map[holding]float64{}, map[holding]float64{}
	highest("kerf_claim_allocated_ratio", "uuid,claim_uid,device", func(labels model.Metric, part float64) { fractions[holdingOf(labels)] = part })
	highest("kerf_claim_memory_allocated_bytes", "uuid,claim_uid,device", func(labels model.Metric, bytes float64) { granted[holdingOf(labels)] = bytes })

	ofPods := s.memory(ctx, kerfPodMemory, kerfPodLabels)
	s.compute(ctx, ofPods, kerfPodBusy, kerfPodLabels, every)
	uses, namespaces := map[holding][]Use{}, map[holding]string{}
	for _, r := range ofPods {
		h := holdingOf(r.labels)
		if g := gpus[h.uuid]; g != nil {
			u := Use{
				Pod: prom.Label(r.labels, "pod"), Node: g.Node, UUID: g.UUID, Board: g.Board,
				Form: gpu.Form(r.labels["type"]), Profile: string(r.labels["profile"]), Figures: r.Figures, source: FromKerf,
			}
			u.Grant = u.grantOf(fractions[h], granted[h])
			uses[h], namespaces[h] = append(uses[h], u.ofWholeGPU()), prom.Label(r.labels, "namespace")
		}
	}
	f := found{uses: map[Object][]Use{}}
	for h, sharers := range uses {
		divide(sharers, union(sharers))
		for _, u := range sharers {
			gpus[h.uuid].HeldGPUHours += u.HeldGPUHours()
			f.add(namespaces[h], u)
		}
	}
	for _, g := range gpus {
		f.gpus = append(f.gpus, *g)
	}
	return f
}

// grantOf parts a claim's fraction, which is the mean of its compute and its memory.
func (u Use) grantOf(fraction, bytes float64) gpu.Grant {
	grant := u.Board.Whole()
	switch {
	case u.Form == gpu.MIG:
		grant = u.Board.Partition(u.Profile)
	case u.Form.Shareable() && u.Board.MemoryBytes > 0:
		grant.Memory = bytes / float64(u.Board.MemoryBytes)
		grant.Compute = max(0, 2*fraction-grant.Memory)
	case u.Form.Shareable():
		grant.Compute, grant.Memory = fraction, fraction
	}
	if bytes > 0 {
		grant.MemoryBytes = int64(bytes)
	}
	return grant
}
