package usage

import (
	"cmp"
	"encoding/json"
	"net/http"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// ServeHTTP answers on report.Path.
func (t *Tracker) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if t.config.Interval == 0 {
		http.Error(w, report.SamplingOff, http.StatusServiceUnavailable)
		return
	}
	var (
		node    report.Node
		sampled bool
	)
	if query := r.URL.Query(); query.Get(report.ByParameter) == report.ByClaim {
		node, sampled = t.byClaim()
	} else {
		node, sampled = t.byPod(sets.New(query[report.PodParameter]...))
	}
	if !sampled {
		http.Error(w, "no GPU of this node has given a recent sample; check the plugin's log", http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(node)
}

func (t *Tracker) byClaim() (node report.Node, sampled bool) {
	for _, c := range t.allAccounts() {
		s := c.snapshot()
		sampled = sampled || s.sampled()
		if s.gpu != nil {
			node.GPUs = append(node.GPUs, report.GPUUsage{UUID: s.uuid, Index: s.gpu.Index, UtilizationRatio: optional[float64](s.utilization.mean())})
		}
		for i := range s.holdings {
			node.Claims = append(node.Claims, s.claim(&s.holdings[i]))
		}
	}
	slices.SortFunc(node.GPUs, func(a, b report.GPUUsage) int { return cmp.Compare(a.Index, b.Index) })
	slices.SortFunc(node.Claims, func(a, b report.Claim) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Device, b.Device))
	})
	return node, sampled
}

func (s *gpuState) claim(h *holding) report.Claim {
	utilization := h.utilization.mean()
	busy := utilization
	if h.hold.Form == string(gpu.MIG) {
		busy.Value = round(busy.Value * h.fraction)
	}
	claim := report.Claim{
		Namespace: h.namespace, Name: h.claim, UID: types.UID(h.claimUID), Device: h.hold.Device, Type: h.hold.Form, GPUUUID: s.uuid,
		AllocatedRatio:       round(h.fraction),
		UtilizationRatio:     optional[float64](utilization),
		BusyRatio:            optional[float64](busy),
		MemoryUsedBytes:      optional[int64](h.memoryBytes),
		MemoryAllocatedBytes: h.hold.Grant.MemoryBytes,
		IdleSeconds:          optional[float64](h.idleSeconds(s.sample)),
	}
	for _, pod := range h.pods {
		claim.Pods = append(claim.Pods, pod.Name)
	}
	return claim
}

// byPod covers the wanted pods, or all if none is named.
func (t *Tracker) byPod(wanted sets.Set[string]) (node report.Node, sampled bool) {
	node.Pods = []report.Pod{}
	places := map[string]int{}
	for _, c := range t.allAccounts() {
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

func (s *gpuState) device(h *holding, pod podUse) report.Device {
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
