package cli

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/cli/doctor"
)

func TestAFindingOnAThousandNodesIsAFewLines(t *testing.T) {
	finding := doctor.Finding{Remedy: "reboot", Command: "kubectl drain n0"}
	for i := range 1000 {
		finding.Nodes = append(finding.Nodes, doctor.Node{Name: fmt.Sprint("n", i), Detail: fmt.Sprint("XID\x1b ", i%100)})
	}
	if diff := cmp.Diff([]string{
		`on n0, n100, n200, n300 and 6 more: "XID\x1b 0"`, `on n1, n101, n201, n301 and 6 more: "XID\x1b 1"`, `on n2, n102, n202, n302 and 6 more: "XID\x1b 2"`,
		"and 970 more, which -o json lists", "fix: reboot", "  $ kubectl drain n0",
	}, findingLines(finding)); diff != "" {
		t.Error(diff)
	}
}
