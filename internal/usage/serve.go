package usage

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/usage/report"
)

// ServeHTTP answers on report.Path.
func (t *Tracker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	node, ok := t.report(sets.New(r.URL.Query()[report.PodParameter]...))
	if !ok {
		http.Error(w, "no GPU of this node has given a recent sample; check the plugin's log and its --sample-interval", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(node)
}

// report covers the wanted pods, or all if none is named.
func (t *Tracker) report(wanted sets.Set[string]) (node report.Node, sampled bool) {
	node.Pods = []report.Pod{}
	places := map[string]int{}
	for _, c := range t.allCards() {
		s := c.snapshot()
		sampled = sampled || s.sampled()
		for i := range s.holdings {
			h := &s.holdings[i]
			for _, pod := range h.pods {
				if len(wanted) > 0 && !wanted.Has(pod.UID) {
					continue
				}
				place, ok := places[pod.UID]
				if !ok {
					place, places[pod.UID] = len(node.Pods), len(node.Pods)
					node.Pods = append(node.Pods, report.Pod{Namespace: h.namespace, Name: pod.Name, UID: types.UID(pod.UID)})
				}
				node.Pods[place].Devices = append(node.Pods[place].Devices, s.device(h, pod))
			}
		}
	}
	for _, pod := range node.Pods {
		slices.SortFunc(pod.Devices, func(a, b report.Device) int {
			return cmp.Or(cmp.Compare(a.GPUIndex, b.GPUIndex), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Claim, b.Claim))
		})
	}
	slices.SortFunc(node.Pods, func(a, b report.Pod) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	return node, sampled
}

func (s *state) device(h *holding, pod podUse) report.Device {
	device := report.Device{
		Claim: h.claim, ClaimUID: types.UID(h.claimUID), Name: h.hold.Device, GPUIndex: -1, GPUUUID: s.uuid,
		UtilizationPercent:       optional[float64](percent(pod.utilization.mean())),
		MemoryUtilizationPercent: optional[float64](percent(pod.memoryUtilization.mean())),
		MemoryUsedBytes:          optional[int64](pod.memoryBytes),
		MemoryAllocatedBytes:     h.hold.Grant.MemoryBytes,
		IdleSeconds:              optional[float64](h.idleSeconds(s.sample)),
		TemperatureCelsius:       optional[float64](s.sample.TemperatureCelsius),
		PowerWatts:               optional[float64](s.power.mean()),
	}
	if s.gpu != nil {
		device.GPUIndex = s.gpu.Index
	}
	return device
}

func percent(ratio gpu.Figure) gpu.Figure {
	return gpu.Figure{Value: round(100 * ratio.Value), Known: ratio.Known}
}

func optional[T int64 | float64](f gpu.Figure) *T {
	if !f.Known {
		return nil
	}
	return new(T(f.Value))
}
