package cli

import (
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

func TestAGangsWords(t *testing.T) {
	node := &explain.Domain{Level: gang.Host, Value: "n1"}
	for want, g := range map[string]*explain.Gang{
		"waits while the scheduler makes room": {Verdict: explain.DoesNotFit, Progress: explain.MakingRoom},
		"is about to start":                    {Verdict: explain.Fits, Progress: explain.Binding, Domain: node},
		"The node that comes nearest":          {Shortage: &explain.Shortage{Nearest: node, Nodes: []explain.FullNode{{Name: "n1"}}}},
		"kerf.dev/held, which Kerf lifts":      {Shortage: &explain.Shortage{IfEmpty: node, PassingTaints: []string{"kerf.dev/held"}}},
		"even one member: needs 3":             {Shortage: &explain.Shortage{NoNode: "needs 3"}},
	} {
		if got := gangHeadline(&explain.Result{Verdict: g.Verdict, Gang: g}) + gangText(g); !strings.Contains(got, want) {
			t.Errorf("got %q, want %q in it", got, want)
		}
	}
}
