package cli

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kerf-gpu/kerf/internal/cli/status"
)

func TestHealthSaysWhyAGPUIsNotOnOffer(t *testing.T) {
	withdrawn := []string{"kerf.dev/withdrawn"}
	for want, g := range map[string]status.GPUSummary{
		"ok":                         {Offered: true},
		"withdrawn":                  {Offered: true, Taints: withdrawn},
		"unusable foreign partition": {Offered: true, Taints: withdrawn, Displaced: true, Unusable: make([]status.Partition, 1)},
		"not offered":                {},
		"withheld by repair":         {Offered: true, Taints: withdrawn, WithheldBy: "repair"},
		"withheld by reserved":       {WithheldBy: "reserved"},
		"unreadable":                 {Unreadable: true},
		"novel=x":                    {Offered: true, Taints: []string{"kerf.dev/novel=x"}},
	} {
		if got := healthOf(gpuOnNode{g, &status.Node{}}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWhatNoClaimCanGetHasItsOwnColumn(t *testing.T) {
	totals := status.Totals{GPUs: 2, Unavailable: 2}
	o := &status.Overview{Totals: totals, Products: []status.Product{{Name: "L4", Totals: totals}}, Nodes: []status.Node{{
		Name: "a", Obstacles: []string{"plugin not ready", "cordoned"}, Notices: []string{"the disk is full"}, GPUs: []status.GPUSummary{
			{Product: "L4", Offered: true, Unavailable: 1, Foreign: make([]status.Partition, 2)},
			{Index: status.NoIndex, Product: "L4", Unreadable: true, Unavailable: 1, Problems: []string{"hung"}},
		},
	}}}
	var out strings.Builder
	if err := printGPUs(&out, o); err != nil {
		t.Fatal(err)
	}
	const want = "HOLDERS a 0 L4 //////////////// mig 0% ? plugin not ready, cordoned (2 foreign partitions) " +
		"a ? L4 //////////////// - 0% ? plugin not ready, cordoned, unreadable █ held ▒ shared · free × stranded / unavailable a: the disk is full a GPU ?: hung " +
		"MODEL GPUS ALLOCATED BUSY FREE STRANDED UNAVAILABLE EMPTY UNHEALTHY L4 2 0.00 (0%) ? 0.00 (0%) 0.00 (0%) 2.00 (100%) 0 0"
	if !strings.HasSuffix(strings.Join(strings.Fields(out.String()), " "), want) {
		t.Errorf("got:\n%s", &out)
	}
}

func TestAThousandNodesFitOnAScreenAndTheWorstComeFirst(t *testing.T) {
	o := &status.Overview{}
	for i := range 1000 {
		node := status.Node{Name: fmt.Sprintf("node-%04d", i), Totals: status.Totals{GPUs: 8, Allocated: float64(i % 9)}}
		for index := range 8 {
			node.GPUs = append(node.GPUs, status.GPUSummary{Index: index, Product: "NVIDIA L4", Offered: true, Health: status.Healthy, Stranded: float64(i) / 1000})
		}
		o.Nodes = append(o.Nodes, node)
	}
	o.Nodes[0].Totals.Empty = 8
	o.Nodes[9].Totals.Unhealthy, o.Nodes[9].GPUs[5].Health, o.Nodes[9].GPUs[5].Taints = 1, status.Faulty, []string{"gpu.nvidia.com/xid=79"}

	var out strings.Builder
	if err := printSummary(&out, o); err != nil {
		t.Fatal(err)
	}
	lines := strings.Split(out.String(), "\n")
	for _, line := range lines {
		if len(lines) > 40 || utf8.RuneCountInString(line) > 132 {
			t.Fatalf("larger than a screen:\n%s", &out)
		}
	}
	words := strings.Join(strings.Fields(out.String()), " ")
	for _, want := range []string{"node-0000 ·▂▃▄▅▆▇██! ▂▃", "10 of 7201", "HOLDERS node-0009 5 L4 ················ - 0% ? xid=79 node-0999 0 L4 ××××"} {
		if !strings.Contains(words, want) {
			t.Errorf("no %q in:\n%s", want, &out)
		}
	}
}

func TestQuotasHaveATable(t *testing.T) {
	const header = "QUOTA LIMIT GUARANTEED USED BORROWED WAITING "
	for want, quotas := range map[string][]status.Quota{
		"":                                  nil,
		header + "new 0.5 - ? ? ?":          {{Name: "new", Limit: 0.5}},
		header + "vision 4 2 2.143 0.143 3": {{Name: "vision", Limit: 4, Guaranteed: new(2.0), Used: new(2.142857), Borrowed: new(0.142857), Waiting: new(int32(3))}},
	} {
		var out strings.Builder
		if err := printTotals(&out, &status.Overview{Quotas: quotas}); err != nil {
			t.Fatal(err)
		}
		if _, got, _ := strings.Cut(out.String(), "UNHEALTHY"); strings.Join(strings.Fields(got), " ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
