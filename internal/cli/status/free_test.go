package status_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/nodeusage"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
	"github.com/kerf-gpu/kerf/internal/cli/status"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
)

func TestFreeIsWhatAClaimCouldGet(t *testing.T) {
	type state struct {
		card     supply.Offering
		node     *corev1.Node
		reported v1alpha1.GPUNodeStatus
		plan     v1alpha1.GPUPlan
		running  sets.Set[string]
	}
	card := publishtest.Cards(t, "A30:1+mig")[0]
	held := holding(card.GPU.DeviceName(partition(card, "1g.6gb", 0)))
	taint := func(key string) func(*state) {
		return func(s *state) { s.node.Spec.Taints = []corev1.Taint{{Key: key, Effect: corev1.TaintEffectNoSchedule}} }
	}
	fail := func(conditions ...string) func(*state) {
		return func(s *state) {
			s.reported.Notices = []v1alpha1.Notice{{Reason: "Novel", Message: "the disk is full"}}
			for _, kind := range conditions {
				s.reported.Conditions = append(s.reported.Conditions, metav1.Condition{Type: kind, Status: metav1.ConditionFalse})
			}
		}
	}
	const open, closed = "1g██············ 0.75 0 ", "1g██//////////// 0 0.75 "
	for name, c := range map[string]struct {
		change func(*state)
		want   string
	}{
		"sound":              {func(*state) {}, open + "[] []"},
		"in a tainted pool":  {taint("nvidia.com/gpu"), open + "[] []"},
		"pods not visible":   {func(s *state) { s.running = nil }, open + "[] []"},
		"another GPU is new": {fail(v1alpha1.NodeReady, v1alpha1.NodePlanned), open + "[] []"},
		"cordoned":           {func(s *state) { s.node.Spec.Unschedulable = true }, closed + "[cordoned] []"},
		"disk pressure":      {taint(corev1.TaintNodeDiskPressure), closed + "[disk pressure] []"},
		"down":               {func(s *state) { s.node.Status.Conditions[0].Status = corev1.ConditionUnknown }, closed + "[node not ready] []"},
		"deleted":            {func(s *state) { s.node = nil }, closed + "[node gone] []"},
		"no plugin":          {func(s *state) { s.running.Clear() }, closed + "[plugin down] []"},
		"an unknown notice":  {fail(v1alpha1.NodeReady, v1alpha1.NodeHealthy), closed + "[plugin not ready] [the disk is full]"},
		"withheld":           {func(s *state) { s.plan.Withheld = true }, closed + "[] []"},
		"drained":            {func(s *state) { s.reported.GPUs = []v1alpha1.GPUStatus{{UUID: card.GPU.UUID, Drained: true}} }, closed + "[] []"},
		"an unknown taint": {func(s *state) {
			s.card.Troubles = []supply.Trouble{{Key: "kerf.dev/novel", Blocks: func(gpu.Device) bool { return true }}}
		}, closed + "[] []"},
	} {
		s := state{card: card, node: &corev1.Node{}, plan: v1alpha1.GPUPlan{UUID: card.GPU.UUID, Policy: "repair"}, running: sets.New("node")}
		s.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
		c.change(&s)
		o := build(t, slicesOf("node", true, s.card), snapshot.Objects{Claims: []*resourceapi.ResourceClaim{held}}, status.Sources{
			Nodes: map[string]*corev1.Node{"node": s.node}, Reported: map[string]v1alpha1.GPUNodeStatus{"node": s.reported},
			Plans: map[string][]v1alpha1.GPUPlan{"node": {s.plan}}, Usage: nodeusage.Usage{Running: s.running},
		})
		node := o.Nodes[0]
		got := fmt.Sprintf("%s %v %v %v %v", node.GPUs[0].Bar(nil), o.Totals.Free, o.Totals.Unavailable, node.Obstacles, node.Notices)
		if got != c.want || o.Totals.Allocated != 0.25 || o.Totals.Stranded != 0 {
			t.Errorf("%s: %+v\n got %s\nwant %s", name, o.Totals, got, c.want)
		}
	}
}

func TestAGPUThatCannotBeReadStillCounts(t *testing.T) {
	cards := publishtest.Cards(t, "L4:2")
	onBus := "the GPU at " + cards[1].GPU.PCIBusID + " is on the PCI bus, but NVML has not described it"
	for messages, want := range map[string][]string{
		"GPU 1: hung|" + onBus:    {"0 healthy 1 0 0", "1 faulty 0 1 1"},
		onBus:                     {"? faulty 0 1 1", "0 healthy 1 0 0"},
		"GPU 1: hung|GPU 1: lost": {"0 healthy 1 0 0", "1 faulty 0 0 0"},
	} {
		var reported v1alpha1.GPUNodeStatus
		for message := range strings.SplitSeq(messages, "|") {
			reported.Notices = append(reported.Notices, v1alpha1.Notice{Reason: "GPUUnreadable", Message: message})
		}
		o := build(t, slicesOf("node", true, cards[0]), snapshot.Objects{Claims: []*resourceapi.ResourceClaim{holding(cards[1].GPU.Name())}},
			status.Sources{Reported: map[string]v1alpha1.GPUNodeStatus{"node": reported}})
		var got []string
		for _, g := range o.Nodes[0].GPUs {
			got = append(got, fmt.Sprintf("%s %s %v %v %d", g.Number(), g.Health, g.Free, g.Allocated, len(g.Holders)))
		}
		if diff := cmp.Diff(want, got); diff != "" || o.Totals.Unhealthy != 1 || o.Totals.Empty != 1 || o.Totals.Allocated+o.Totals.Unavailable != 1 {
			t.Errorf("%s: %+v\n%s", messages, o.Totals, diff)
		}
	}
}

func TestAGPUWithForeignPartitionsIsNotEmpty(t *testing.T) {
	card := publishtest.Cards(t, "A30:1+mig")[0]
	reported := v1alpha1.GPUStatus{UUID: card.GPU.UUID}
	for _, start := range []int32{0, 2} {
		card.Foreign = append(card.Foreign, gpu.Instance{Partition: partition(card, "2g.12gb", int(start)).Partition, Computes: []gpu.ComputeInstance{{Slices: 2}}})
		reported.Partitions = append(reported.Partitions, v1alpha1.PartitionStatus{Profile: "2g.12gb", PlacementStart: start, PlacementSize: 2, Foreign: true})
	}
	o := build(t, slicesOf("node", true, card), snapshot.Objects{},
		status.Sources{Reported: map[string]v1alpha1.GPUNodeStatus{"node": {GPUs: []v1alpha1.GPUStatus{reported}}}})
	if bar := o.Nodes[0].GPUs[0].Bar(nil); bar != "2g······2g······" || o.Totals.Empty != 0 || o.Totals.Free != 1 {
		t.Errorf("got %s and %+v", bar, o.Totals)
	}
}
