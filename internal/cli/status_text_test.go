package cli

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kerf-gpu/kerf/internal/overview"
)

func TestHealthSaysWhyAGPUIsNotOnOffer(t *testing.T) {
	withdrawn := []string{"kerf.dev/withdrawn"}
	for want, g := range map[string]overview.GPU{
		"ok":                   {Offered: true},
		"withdrawn":            {Offered: true, Taints: withdrawn},
		"not offered":          {},
		"withheld by repair":   {Offered: true, Taints: withdrawn, WithheldBy: "repair"},
		"withheld by reserved": {WithheldBy: "reserved"},
		"node or plugin down":  {Offered: true, Health: overview.Unknown},
	} {
		if got := healthOf(located{g, &overview.Node{}}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAThousandNodesFitOnAScreenAndTheWorstComeFirst(t *testing.T) {
	o := &overview.Overview{}
	for i := range 1000 {
		node := overview.Node{Name: fmt.Sprintf("node-%04d", i), Totals: overview.Totals{GPUs: 8, Allocated: float64(i % 9)}}
		for index := range 8 {
			node.GPUs = append(node.GPUs, overview.GPU{Index: index, Product: "NVIDIA L4", Offered: true, Health: overview.Healthy, Stranded: float64(i) / 1000})
		}
		o.Nodes = append(o.Nodes, node)
	}
	o.Nodes[0].Totals.Empty = 8
	o.Nodes[9].Totals.Unhealthy, o.Nodes[9].GPUs[5].Health, o.Nodes[9].GPUs[5].Taints = 1, overview.Faulty, []string{"gpu.nvidia.com/xid=79"}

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
