package history

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/cli/prom"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

const (
	// One query reads no more GPUs, and no more of their time, than this. With a scrape every 15 seconds
	// that is 4 million samples, of the 50 million that Prometheus allows by default.
	gpusPerQuery    = 100
	gpuTimePerQuery = gpusPerQuery * 7 * 24 * time.Hour
	// saturation is the utilisation from which a device counts as fully busy.
	saturation = 0.95
)

// found is what one source has. Uses are by pod.
type found struct {
	gpus      []GPU
	uses      map[Object][]Use
	sightings []sighting
}

func (f *found) add(namespace string, u Use) {
	pod := Object{namespace, KindPod, u.Pod}
	f.uses[pod] = append(f.uses[pod], u)
}

// source is one program's series.
type source struct {
	name Source
	// everyGPU is a metric that each GPU has, and uuidLabel tells them apart.
	everyGPU, uuidLabel string
	read                func(context.Context, *shard, *Live) found
}

var sources = []source{{FromKerf, kerfGPUMemory.name, "uuid", readKerf}, {FromDCGM, dcgmMemory.name, dcgmUUID, readDCGM}}

// Read returns ErrNoSamples, wrapped, if there is no GPU in the window.
func Read(ctx context.Context, request Request) (*History, error) {
	client, err := prom.NewClient(request.Prometheus, request.Labels)
	if err != nil {
		return nil, err
	}
	h := &History{Start: request.Start.Truncate(time.Second).UTC(), End: request.End.Truncate(time.Second).UTC()}
	if request.Live == nil {
		request.Live = &Live{}
	}
	parts, err := h.readSources(ctx, client, request)
	if err != nil {
		return nil, err
	}
	kerfs, exporters := parts[0], parts[1]
	uses, err := h.merge(ctx, client, kerfs, exporters, request.Live)
	if err != nil {
		return nil, err
	}
	h.findEnds(parts)
	if len(h.GPUs) == 0 {
		return nil, fmt.Errorf("%s has %w of %s or %s from %s to %s; check the window, and that it scrapes dcgm-exporter or Kerf's plugin",
			client.Endpoint.Name, ErrNoSamples, client.Selector(dcgmMemory.name), client.Selector(kerfGPUMemory.name), h.Start.Format(time.RFC3339), h.End.Format(time.RFC3339))
	}
	if len(uses) == 0 && slices.Contains(h.Sources, FromDCGM) {
		h.Warnings = append(h.Warnings, "No series names a pod. If pods held GPUs in the window, run dcgm-exporter with DCGM_EXPORTER_KUBERNETES=true.")
	}
	if err := h.locate(ctx, client, exporters, uses, request); err != nil {
		return nil, err
	}
	if err := h.group(ctx, client, uses, request.Live); err != nil {
		return nil, err
	}
	h.Warnings = append(h.Warnings, client.Warnings()...)
	return h, nil
}

// readSources returns each source's shards.
func (h *History) readSources(ctx context.Context, client *prom.Client, request Request) ([][]found, error) {
	shards, count := make([][][]string, len(sources)), 0
	for i, source := range sources {
		uuids, err := h.listGPUs(ctx, client, source)
		if err != nil {
			return nil, err
		}
		shards[i] = slices.Collect(slices.Chunk(uuids, max(1, min(gpusPerQuery, int(gpuTimePerQuery/max(time.Second, h.End.Sub(h.Start)))))))
		if count += len(shards[i]); len(uuids) > 0 {
			h.Sources = append(h.Sources, source.name)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(prom.ParallelQueries)
	var mu sync.Mutex
	parts, done := make([][]found, len(sources)), 0
	for i, source := range sources {
		parts[i] = make([]found, len(shards[i]))
		for j, uuids := range shards[i] {
			group.Go(func() error {
				s := &shard{client: client, start: h.Start, end: h.End, uuids: uuids, uuidLabel: source.uuidLabel}
				parts[i][j] = source.read(ctx, s, request.Live)
				mu.Lock()
				defer mu.Unlock()
				if done++; request.Progress != nil {
					request.Progress(float64(done) / float64(count))
				}
				return s.err
			})
		}
	}
	return parts, group.Wait()
}

func (h *History) listGPUs(ctx context.Context, client *prom.Client, source source) ([]string, error) {
	uuids := sets.New[string]()
	err := client.EachDay(ctx, h.Start, h.End, func(span string) string {
		return fmt.Sprintf("group by (%s,hostname,Hostname) (last_over_time(%s%s))", source.uuidLabel, client.Selector(source.everyGPU), span)
	}, func(labels model.Metric) {
		if source.name == FromKerf || !isKerfsImitation(labels) {
			uuids.Insert(string(labels[model.LabelName(source.uuidLabel)]))
		}
	})
	return sets.List(uuids.Delete("")), err
}

func (h *History) findEnds(parts [][]found) {
	var all Figures
	for _, f := range slices.Concat(parts...) {
		for _, g := range f.gpus {
			all.extend(g.Figures)
		}
	}
	h.First, h.Last = h.Start, h.End
	window := h.End.Sub(h.Start)
	near := probeStep(window) + min(staleness, window/20)
	if all.First.Sub(h.Start) > near {
		h.First = all.First
	}
	if !all.First.IsZero() && h.End.Sub(all.Last) > near {
		h.Last = all.Last
	}
}

// locate finds the nodes of dcgm-exporter's series, and which of those were time-sliced.
func (h *History) locate(ctx context.Context, client *prom.Client, exporters []found, uses map[Object][]Use, request Request) error {
	var sightings []sighting
	for _, f := range exporters {
		sightings = append(sightings, f.sightings...)
	}
	homes, err := h.exporterHomes(ctx, client, sightings, request.Live)
	if err != nil {
		return err
	}
	counts := h.place(uses, sightings, homes, request.Live)
	// The pods of other namespaces have told of their nodes.
	maps.DeleteFunc(uses, func(pod Object, _ []Use) bool { return request.Namespace != "" && pod.Namespace != request.Namespace })
	if len(sightings) == 0 {
		return nil
	}
	nodes, err := h.readSharing(ctx, client, request.Live)
	h.markSliced(uses, nodes, counts, request.Live)
	return err
}

// ofWholeGPU rescales figures that are parts of the use's device.
func (u Use) ofWholeGPU() Use {
	u.Saturated = u.UsualCompute >= saturation
	if u.Form == gpu.MIG {
		u.UsualCompute, u.MeanCompute = u.UsualCompute*u.Grant.Compute, u.MeanCompute*u.Grant.Compute
	}
	return u
}

// divide charges a device once, though several pods had it for some of the time.
func divide(uses []Use, held time.Duration) {
	if all := total(uses); all > held {
		for i := range uses {
			uses[i].Grant.Compute *= held.Seconds() / all.Seconds()
			uses[i].Grant.Memory *= held.Seconds() / all.Seconds()
		}
	}
}
