package status

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/nodeusage"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
	"github.com/kerf-gpu/kerf/internal/testcheck"
)

func sourcesOf(t *testing.T, all []*resourceapi.ResourceSlice) (s Sources) {
	t.Helper()
	var err error
	s.Snapshot, err = snapshot.New(gpu.DefaultDriver, all, snapshot.Objects{})
	testcheck.Must(t, err)
	s.Fleet, err = s.Snapshot.Fleet(t.Context())
	testcheck.Must(t, err)
	return s
}

func TestAMissingPluginAndAWithholdingPolicyShow(t *testing.T) {
	cards := publishtest.Cards(t, "L4:1")
	var all []*resourceapi.ResourceSlice
	for _, node := range []string{"answers", "foreign", "missing", "slow", "stopped"} {
		all = append(all, supply.Slices(supply.Pool(cards, true), gpu.DefaultDriver, node)...)
	}
	s, uuid := sourcesOf(t, all), cards[0].GPU.UUID
	// The kubelet soon deletes the slices of a plugin that is gone, as on "wiped".
	reported := v1alpha1.GPUNodeStatus{GPUs: []v1alpha1.GPUStatus{{UUID: uuid}}}
	s.Reported = map[string]v1alpha1.GPUNodeStatus{"answers": reported, "missing": reported, "slow": reported, "stopped": reported, "wiped": reported}
	s.Plans = map[string][]v1alpha1.GPUPlan{
		"answers": {{UUID: uuid, Policy: "repair", GPUSettings: v1alpha1.GPUSettings{Withheld: true}}}, "slow": {{UUID: uuid, Policy: "narrow"}},
	}
	s.Usage = nodeusage.Usage{Running: sets.New("answers", "slow"), Nodes: map[string]report.Node{"answers": {}}, Silent: map[string]string{"slow": "timed out", "stopped": nodeusage.NotRunning}}
	s.addMissingPlugins()
	var got []string
	for _, node := range Build(s).Nodes {
		got = append(got, fmt.Sprintf("%s %s %q", node.Name, node.GPUs[0].Health, node.GPUs[0].WithheldBy))
	}
	want := []string{`answers healthy "repair"`, `foreign healthy ""`, `missing unknown ""`, `slow healthy ""`, `stopped unknown ""`, `wiped unknown ""`}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
