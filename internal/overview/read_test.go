package overview

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/publish"
	"github.com/kerf-gpu/kerf/internal/publish/publishtest"
	"github.com/kerf-gpu/kerf/internal/snapshot"
	"github.com/kerf-gpu/kerf/internal/testcheck"
	"github.com/kerf-gpu/kerf/internal/usage/live"
	"github.com/kerf-gpu/kerf/internal/usage/report"
)

func sourcesOf(t *testing.T, all []*resourceapi.ResourceSlice, objects snapshot.Objects) (s Sources) {
	t.Helper()
	var err error
	s.Snapshot, err = snapshot.New(gpu.DefaultDriver, all, objects)
	testcheck.Must(t, err)
	s.Fleet, err = s.Snapshot.Fleet(t.Context())
	testcheck.Must(t, err)
	return s
}

func TestAPoolThatIsBeingWrittenIsReadAgain(t *testing.T) {
	pool := publish.Pool(publishtest.Cards(t, "L4:1"), true)
	of := func(node string) []*resourceapi.ResourceSlice { return publish.Slices(pool, gpu.DefaultDriver, node) }
	rule := resourceapi.DeviceTaintRuleSpec{
		DeviceSelector: &resourceapi.DeviceTaintSelector{}, Taint: resourceapi.DeviceTaint{Key: "repair", Effect: resourceapi.DeviceTaintEffectNoSchedule},
	}
	s := sourcesOf(t, slices.Concat(of("whole"), of("late")[1:], of("stuck")[1:]), snapshot.Objects{Rules: []resourceapi.DeviceTaintRuleSpec{rule}})
	reads := map[string]int{}
	synctest.Test(t, func(t *testing.T) {
		testcheck.Must(t, s.awaitPools(t.Context(), func(_ context.Context, options metav1.ListOptions) (*resourceapi.ResourceSliceList, error) {
			node := options.FieldSelector[len("spec.nodeName="):]
			written := of(node)
			if reads[node]++; node == "stuck" || reads[node] == 1 {
				written = written[1:]
			}
			list := &resourceapi.ResourceSliceList{}
			for _, slice := range written {
				list.Items = append(list.Items, *slice.DeepCopy())
			}
			return list, nil
		}))
	})
	if diff := cmp.Diff(map[string]int{"late": 2, "stuck": poolRounds}, reads); diff != "" {
		t.Error(diff)
	}
	if o := Build(s); len(o.Nodes) != 2 || o.Nodes[0].Name != "late" || !slices.Equal(o.Nodes[0].GPUs[0].Taints, []string{"repair"}) || len(o.Warnings) != 1 {
		t.Errorf("got %+v", o)
	}
}

func TestAMissingPluginAndAWithholdingPolicyShow(t *testing.T) {
	cards := publishtest.Cards(t, "L4:1")
	var all []*resourceapi.ResourceSlice
	for _, node := range []string{"answers", "foreign", "missing", "slow", "stopped"} {
		all = append(all, publish.Slices(publish.Pool(cards, true), gpu.DefaultDriver, node)...)
	}
	s, uuid := sourcesOf(t, all, snapshot.Objects{}), cards[0].GPU.UUID
	// The kubelet soon deletes the slices of a plugin that is gone, as on "wiped".
	reported := []v1alpha1.GPUStatus{{UUID: uuid}}
	s.Reported = map[string][]v1alpha1.GPUStatus{"answers": reported, "missing": reported, "slow": reported, "stopped": reported, "wiped": reported}
	s.Plans = map[string][]v1alpha1.GPUPlan{
		"answers": {{UUID: uuid, Policy: "repair", GPUSettings: v1alpha1.GPUSettings{Withheld: true}}}, "slow": {{UUID: uuid, Policy: "narrow"}},
	}
	s.Usage = live.Usage{Nodes: map[string]report.Node{"answers": {}}, Silent: map[string]string{"slow": "timed out", "stopped": live.NotRunning}}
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
