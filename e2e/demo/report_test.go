package demo

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestSideBySideCountsWhatItDraws(t *testing.T) {
	empty := status.GPUSummary{MemorySlices: 8}
	whole := status.GPUSummary{Form: gpu.Whole, Holders: []status.Holder{{Allocated: 1}}}
	shared := status.GPUSummary{Form: gpu.Shared, Holders: []status.Holder{{Allocated: 0.25}}}
	cut := status.GPUSummary{Form: gpu.MIG, MemorySlices: 8, Holders: []status.Holder{{Partition: &status.Partition{Profile: "3g.40gb", Start: 4, Size: 4}}}}
	fleet := func(allocated float64, a, b, c, d status.GPUSummary) status.Overview {
		return status.Overview{
			Totals: status.Totals{GPUs: 4, Allocated: allocated},
			Nodes:  []status.Node{{Name: "a", GPUs: []status.GPUSummary{a, b}}, {Name: "b", GPUs: []status.GPUSummary{c, d}}},
		}
	}
	got := sideBySide(
		outcome{scheduler: "left", running: 2, pending: []string{"x", "y"}, status: fleet(0.71, cut, empty, shared, empty)},
		outcome{scheduler: "right", running: 4, status: fleet(1.46, cut, whole, empty, empty)},
	)
	want := `                     left                                       right
a                    [········3g██████] [················]      [········3g██████] [████████████████]
b                    [▒▒▒▒············] [················]      [················] [················]
                     A bar is a GPU: █ held, 3g█ a partition, ▒ shared, · free, × stranded

Pods running         2                                          4
Pods pending         2: x, y                                    0
GPUs allocated       0.7 of 4                                   1.5 of 4
GPUs cut or shared   2                                          1
GPUs left whole      2                                          2
Nodes left whole     0                                          1
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestGlimpseFitsTheScreen(t *testing.T) {
	got := glimpse(strings.Repeat(strings.Repeat("█", 200)+"\n\n", 20))
	want := strings.Repeat("  "+strings.Repeat("█", 107)+"…\n", 11) + "  …\n"
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
