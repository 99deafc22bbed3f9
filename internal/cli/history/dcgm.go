package history

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/model"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// The names and labels are those of dcgm-exporter 4.8: etc/default-counters.csv,
// internal/pkg/rendermetrics and internal/pkg/transformation.
var (
	dcgmMemory = gauge{"DCGM_FI_DEV_FB_USED", gpu.MiB, 1e8}
	dcgmFree   = gauge{"DCGM_FI_DEV_FB_FREE", gpu.MiB, 1e8}
	dcgmBusy   = gauge{"DCGM_FI_DEV_GPU_UTIL", 0.01, 1000}
	// dcgmActive is a part of the partition, if the series is of one.
	dcgmActive = gauge{"DCGM_FI_PROF_GR_ENGINE_ACTIVE", 1, 10}

	dcgmLabels = "UUID,gpu,instance,modelName,GPU_I_PROFILE,GPU_I_ID,vgpu,Hostname,hostname,kubernetes_node,nodename,pod_name,pod_namespace," +
		withExported("node", "namespace", "pod", "container")
)

const dcgmUUID = "UUID"

// staleness is for how long Prometheus may go on showing a series that has ended.
const staleness = 5 * time.Minute

// isKerfsImitation finds the series of metrics.dcgmNames. No version of dcgm-exporter has both spellings.
func isKerfsImitation(labels model.Metric) bool {
	return labels["hostname"] != "" && labels["Hostname"] != ""
}

func isPartition(r *row) bool { return r.labels["GPU_I_PROFILE"] != "" }

// holderOf returns no name for a device that no pod holds. A scrape puts the exporter's own pod in the
// label pod: without honor_labels on every series, and with it on those of such devices.
func holderOf(labels model.Metric, exporters map[model.LabelValue]bool) (namespace, pod string) {
	switch own := labels["pod"]; {
	case labels["pod_name"] != "" && labels["pod_namespace"] != "":
		return string(labels["pod_namespace"]), string(labels["pod_name"])
	case labels["exported_pod"] == "" && (exporters[own] || strings.Contains(string(own), "dcgm-exporter") ||
		labels["container"] == "exporter" || labels["container"] == "nvidia-dcgm-exporter"):
		return "", ""
	}
	return prom.Label(labels, "namespace"), prom.Label(labels, "pod")
}

// nodeOf prefers the scrape's word, since an exporter without NODE_NAME calls the host by its pod's name.
func nodeOf(labels model.Metric) string {
	return cmp.Or(prom.Label(labels, "node"), string(cmp.Or(labels["kubernetes_node"], labels["nodename"], labels["hostname"], labels["Hostname"])))
}

func exporterOf(labels model.Metric) exporter {
	return exporter{nodeOf(labels), string(labels["instance"])}
}

func sightingOf(g GPU, ofGPU []*row, exporters map[model.LabelValue]bool) sighting {
	s := sighting{uuid: g.UUID, partitioned: slices.ContainsFunc(ofGPU, isPartition)}
	for _, r := range ofGPU {
		if r.Last.Before(g.Last) {
			continue
		}
		s.index, _ = strconv.Atoi(string(r.labels["gpu"]))
		s.exporters, s.pods = append(s.exporters, exporterOf(r.labels)), append(s.pods, nodeOf(r.labels))
		if _, holder := holderOf(r.labels, exporters); holder != string(r.labels["pod"]) {
			s.pods = append(s.pods, string(r.labels["pod"]))
		}
	}
	return s
}

func readDCGM(ctx context.Context, s *shard, live *Live) found {
	all := s.memory(ctx, dcgmMemory, dcgmLabels)
	maps.DeleteFunc(all, func(_ model.Fingerprint, r *row) bool { return isKerfsImitation(r.labels) })
	// A partition has no GPU_UTIL, or in some versions a false 0.
	s.compute(ctx, all, dcgmBusy, dcgmLabels, func(r *row) bool { return !isPartition(r) })
	s.compute(ctx, all, dcgmActive, dcgmLabels, every)
	covered, memories := map[string]time.Duration{}, map[string]int64{}
	s.each(ctx, s.probes("count", dcgmMemory.name, "UUID", ""), func(labels model.Metric, probes float64) {
		covered[string(labels["UUID"])] = s.duration(probes)
	})
	s.each(ctx, fmt.Sprintf("max by (UUID,GPU_I_PROFILE) (last_over_time(%[1]s[%[3]s]) + last_over_time(%[2]s[%[3]s]) <= %[4]g)",
		s.selector(dcgmMemory.name), s.selector(dcgmFree.name), s.span(), dcgmFree.most), func(labels model.Metric, mebibytes float64) {
		if labels["GPU_I_PROFILE"] == "" {
			memories[string(labels["UUID"])] = int64(mebibytes) * gpu.MiB
		}
	})

	byGPU, exporters := map[string][]*row{}, map[model.LabelValue]bool{}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		r := all[key]
		byGPU[string(r.labels["UUID"])] = append(byGPU[string(r.labels["UUID"])], r)
		if r.labels["exported_pod"] != "" || r.labels["pod_name"] != "" && r.labels["pod_namespace"] != "" {
			exporters[r.labels["pod"]] = true
		}
	}
	f := found{uses: map[Object][]Use{}}
	for uuid, ofGPU := range byGPU {
		latest := slices.MaxFunc(ofGPU, func(a, b *row) int { return a.Last.Compare(b.Last) })
		g := GPU{UUID: uuid, Node: nodeOf(latest.labels), Board: NewBoard(string(latest.labels["modelName"]), memories[uuid])}
		g.Covered = covered[uuid]
		for _, r := range ofGPU {
			g.extend(r.Figures)
		}
		for _, d := range devicesOf(g, ofGPU, exporters) {
			f.addDevice(&g, d, live, s.probeStep())
		}
		f.gpus, f.sightings = append(f.gpus, g), append(f.sightings, sightingOf(g, ofGPU, exporters))
	}
	return f
}
