package assess

import (
	"fmt"
	"math"
	"slices"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// workload has history, and pods that hold GPUs now.
type workload struct {
	*history.Workload
	pods   []*pod
	advice string
}

// resize judges each workload as kerf recommend does.
func (a *assessment) resize() {
	holders := map[[2]string]*pod{}
	for _, p := range a.pods {
		if len(p.needs) > 0 {
			holders[[2]string{p.namespace, p.name}] = p
		}
	}
	for i := range a.History.Workloads {
		w := &workload{Workload: &a.History.Workloads[i]}
		for _, u := range w.Uses {
			if key := [2]string{w.Namespace, u.Pod}; holders[key] != nil {
				w.pods = append(w.pods, holders[key])
				delete(holders, key)
			}
		}
		if len(w.pods) > 0 {
			a.workloads = append(a.workloads, w)
		}
	}
	a.resized = map[*pod]need{}
	for _, w := range a.workloads {
		a.apply(w, recommend.Judge(w.Workload, recommend.LiveRequest(w.Workload, a.Live), a.Rules))
	}
}

// apply shrinks the pods that have one GPU or partition, of the board for which the size was reckoned.
func (a *assessment) apply(w *workload, v recommend.Verdict) {
	if w.advice = "unchanged: " + v.Reason; v.Outcome != recommend.Smaller {
		return
	}
	judged := w.Uses[slices.IndexFunc(w.Uses, func(u history.Use) bool { return u.Board.Product == v.Board })].Board
	s := size{profile: v.Size.Profile}
	if v.Size.Form == gpu.MPS {
		s.memory, s.compute = int64(math.Ceil(parts*float64(v.Size.MemoryMiB*gpu.MiB)/float64(judged.MemoryBytes))), v.Size.ComputePercent*parts/100
	}
	w.advice = "unchanged: its pods are not on the kind of device that its history is from"
	for _, p := range w.pods {
		b := p.home.board
		_, cut := b.profile(s.profile)
		single := len(p.needs) == 1 && p.needs[0].count == 1 && p.needs[0].replica == 0
		if single && b.is(judged) && (cut || s.profile == "") && p.home.kept != keptUnreadable && b.fraction(s) < p.gpus {
			a.resized[p], w.advice = need{s, 1}, fmt.Sprintf("%.0f%% of a GPU for each pod (%s)", 100*b.fraction(s), v.Size)
		}
	}
}

func (a *assessment) rightSized(p *pod) []need {
	if n, resized := a.resized[p]; resized {
		return []need{n}
	}
	return p.needs
}

func (a *assessment) rightSizedGPUs(pods []*pod) (gpus float64) {
	for _, p := range pods {
		if n, resized := a.resized[p]; resized {
			gpus += p.home.board.fraction(n.size)
		} else {
			gpus += p.gpus
		}
	}
	return rounded(gpus)
}
