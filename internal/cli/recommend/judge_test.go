package recommend_test

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/kerf-gpu/kerf/internal/cli/history"
	"github.com/kerf-gpu/kerf/internal/cli/recommend"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

var (
	end  = time.Date(2026, time.March, 9, 0, 0, 0, 0, time.UTC)
	a100 = history.NewBoard("NVIDIA A100-SXM4-40GB", 0)
	t4   = history.NewBoard("Tesla T4", 14915*gpu.MiB)
)

// used is two days on a whole GPU or a profile. Compute is a part of the whole GPU.
func used(board history.Board, profile string, peakMiB int64, compute float64, changes ...func(*history.Use)) history.Use {
	u := history.Use{Pod: "a", Board: board, Form: gpu.Whole, Profile: profile, Grant: board.Partition(profile), Figures: history.Figures{
		Covered: 48 * time.Hour, Last: end, PeakMemoryBytes: peakMiB * gpu.MiB, UsualCompute: compute, HasCompute: true,
	}}
	if profile != "" {
		u.Form = gpu.MIG
	}
	for _, change := range changes {
		change(&u)
	}
	return u
}

func TestJudge(t *testing.T) {
	flat := func(u *history.Use) { u.LowMemoryBytes = u.PeakMemoryBytes }
	pinned := func(u *history.Use) { u.Saturated = true }
	unmeasured := func(u *history.Use) { u.HasCompute = false }
	brief := func(pod string) func(*history.Use) {
		return func(u *history.Use) { u.Pod, u.Covered = pod, time.Hour }
	}
	mps := func(u *history.Use) {
		u.Form, u.Grant = gpu.MPS, gpu.Grant{Compute: 0.3, Memory: 0.5, MemoryBytes: 20 << 30}
	}
	type uses = []history.Use
	for name, c := range map[string]struct {
		uses    uses
		request recommend.Request
		sharing bool
		want    string
	}{
		"memory decides":            {uses: uses{used(a100, "", 12000, 0.05)}, want: "smaller 3g.20gb"},
		"compute decides":           {uses: uses{used(a100, "", 1000, 0.4)}, want: "smaller 4g.20gb"},
		"no partition":              {uses: uses{used(t4, "", 1000, 0.2)}, want: "keep: its board has no MIG; --allow-sharing gives a 2Gi, 24% share"},
		"an unlisted board":         {uses: uses{used(history.NewBoard("NVIDIA X1", 40<<30), "", 1000, 0.2)}, want: "keep: no partitions of its board are known"},
		"the smallest partition":    {uses: uses{used(a100, "1g.5gb", 1000, 0.05)}, want: "keep: no smaller partition covers it"},
		"unmeasured partition":      {uses: uses{used(a100, "3g.20gb", 1000, 0, unmeasured)}, want: "notJudged: its compute was not measured"},
		"a share":                   {uses: uses{used(t4, "", 1000, 0)}, sharing: true, want: "smaller 2Gi, 10% share"},
		"isolation is required":     {uses: uses{used(a100, "", 1000, 0)}, request: recommend.Request{Isolated: true}, sharing: true, want: "smaller 1g.5gb"},
		"no GPU is larger":          {uses: uses{used(a100, "", 40000, 0.1)}, want: "keep"},
		"pinned on a partition":     {uses: uses{used(a100, "2g.10gb", 1000, 2.0/7, pinned)}, want: "keep: its compute is fully used"},
		"pinned, and out of memory": {uses: uses{used(a100, "2g.10gb", 9800, 2.0/7, pinned)}, want: "larger 3g.20gb"},
		"unmeasured GPU":            {uses: uses{used(a100, "", 1000, 0, unmeasured)}, want: "notJudged"},
		"unmeasured share":          {uses: uses{used(a100, "", 1000, 0, unmeasured, mps)}, want: "smaller 2Gi, 30% share"},
		"a brief pod's memory":      {uses: uses{used(a100, "", 7000, 1, brief("b"), pinned), used(a100, "", 1000, 0.1)}, want: "smaller 1g.10gb"},
		"replicas add no history":   {uses: uses{used(a100, "", 1, 0, brief("a")), used(a100, "", 1, 0, brief("b"))}, want: "needs 23h more"},
		"JAX's three quarters":      {uses: uses{used(a100, "", 31000, 0.1, flat)}, want: "fillsMemory"},
		"flat after an earlier cut": {uses: uses{used(a100, "1g.5gb", 4000, 0.1, flat)}, want: "keep"},
		"HAMi's share, by DCGM":     {uses: uses{used(a100, "", 1000, 0.1)}, request: recommend.Request{Sliced: true}, want: "notJudged"},
		"already patched":           {uses: uses{used(a100, "", 1000, 0.1)}, request: recommend.Request{MemoryMiB: 2048, ComputePercent: 12}, want: "keep"},
		"an unknown board":          {uses: uses{used(history.NewBoard("NVIDIA X1", 0), "1g.12gb", 1000, 0.1)}, want: "notJudged"},
	} {
		options := recommend.DefaultOptions()
		options.AllowSharing = c.sharing
		v := recommend.Judge(&history.Workload{Uses: c.uses}, c.request, options)
		got := string(v.Outcome)
		if v.Size != nil {
			got += " " + v.Size.String()
		}
		if got += ": " + v.Reason; !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestAPodHasAllItsGPUs(t *testing.T) {
	u := used(a100, "", 1000, 0.1)
	if has := recommend.Judge(&history.Workload{Uses: []history.Use{u, u, u, u}}, recommend.Request{}, recommend.DefaultOptions()).Present; has.GPUs != 4 || has.String() != "4 × whole GPU" {
		t.Errorf("got %#v", has)
	}
}

func TestASizeCoversTheUseExistsAndSettles(t *testing.T) {
	random, models, sized := rand.New(rand.NewPCG(1, 2)), gpu.Models(), 0
	for range 3000 {
		board, profile := history.NewBoard(models[random.IntN(len(models))].GPU().ProductName, 0), ""
		if profiles := board.Profiles(); len(profiles) > 0 && random.IntN(2) == 0 {
			profile = profiles[random.IntN(len(profiles))].Name
		}
		had := board.Partition(profile)
		u := used(board, profile, random.Int64N(had.MemoryBytes/gpu.MiB), 0.94*had.Compute*random.Float64())
		w, options := &history.Workload{Uses: []history.Use{u}}, recommend.Options{Headroom: random.Float64() / 2, AllowSharing: random.IntN(2) == 0}
		s := recommend.Judge(w, recommend.Request{}, options).Size
		if s == nil {
			continue
		}
		sized++
		gets := board.Partition(s.Profile)
		if s.Form == gpu.MPS {
			gets.Compute = float64(s.ComputePercent) / 100
		}
		memory, compute := float64(u.PeakMemoryBytes)*(1+options.Headroom), u.UsualCompute*(1+options.Headroom)
		if s.MemoryMiB*gpu.MiB > gets.MemoryBytes || s.Form != gpu.Whole && (float64(s.MemoryMiB*gpu.MiB) < memory-gpu.MiB || gets.Compute < compute-1e-5) {
			t.Fatalf("%+v on %s %s with %+v: got %+v", u.Figures, board.Product, profile, options, s)
		}
		for _, p := range board.Profiles() {
			if other := board.Partition(p.Name); s.Isolated && other.Fraction() < s.GPUs && float64(other.MemoryBytes) >= memory && other.Compute >= compute {
				t.Fatalf("%+v on %s %s with %+v: got %+v, but %s covers it", u.Figures, board.Product, profile, options, s, p.Name)
			}
		}
		if again := recommend.Judge(w, recommend.Request{MemoryMiB: s.MemoryMiB, ComputePercent: s.ComputePercent, Isolated: s.Isolated}, options); again.Size != nil {
			t.Fatalf("%+v on %s %s with %+v: got %+v, and then %+v", u.Figures, board.Product, profile, options, s, again.Size)
		}
	}
	if sized < 1000 {
		t.Errorf("only %d cases had a size", sized)
	}
}
