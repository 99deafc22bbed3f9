package explain_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestADeviceTaintInAGangsWayIsNamed(t *testing.T) {
	for key, want := range map[string]string{
		"kerf.dev/consolidating": "n1 Room:0 Reason:its devices have the passing taint kerf.dev/consolidating|IfEmpty:topology|PassingTaints:[kerf.dev/consolidating]",
		gpu.HeldTaint:            "passing taint kerf.dev/held|PassingTaints:[kerf.dev/held]",
		gpu.XIDTaint:             "n1 Room:0 Reason:its devices have the taint gpu.nvidia.com/xid|IfEmpty:<nil>|PassingTaints:[]",
	} {
		s := racks(t)
		s.Rules = []resourceapi.DeviceTaintRuleSpec{{DeviceSelector: &resourceapi.DeviceTaintSelector{Pool: new("n1")}, Taint: resourceapi.DeviceTaint{Key: key, Effect: "NoSchedule"}}}
		// The second claim is judged by Kubernetes' allocator.
		for _, devices := range []string{wanting("gpu@", "", "count: 2"), wanting("gpu@", "", "allocationMode: All")} {
			result := s.explain(template("two", devices), podGroup("g", 4), members("train", "g", 4, "", podSpec("resourceClaimTemplateName: two", ""))).Results[0]
			expect(t, "verdict", result.Verdict, explain.DoesNotFit)
			expectAll(t, want, result)
		}
	}
}

func TestAGangThatIsAboutToStartIsNotHeldUp(t *testing.T) {
	const promise = "gang default/2: no room; room is being made for it in rack=b"
	for name, c := range map[string]struct {
		gang, said, nominated string
		nodes                 []string
		phase                 corev1.PodPhase
		want                  explain.Progress
		problems              int
	}{
		"preempting":        {"3", promise, "", []string{"", "", ""}, corev1.PodPending, explain.MakingRoom, 0},
		"another nominated": {"3", "no room", "n3", []string{"", "", ""}, corev1.PodPending, explain.MakingRoom, 0},
		"victims gone":      {"2", promise, "", []string{"", ""}, corev1.PodPending, explain.Binding, 0},
		"half bound":        {"2", "no room", "", []string{"", "n3"}, corev1.PodPending, explain.Binding, 0},
		"a replacement":     {"2", "no volume", "", []string{"", "n3"}, corev1.PodRunning, "", 1},
		"held up":           {"2", "no volume", "", []string{"", ""}, corev1.PodPending, "", 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := racks(t)
			pods := s.liveMembers(c.gang, "kerf-scheduler", c.said, c.nodes...)
			other := pods[1].(*corev1.Pod)
			other.Status.Phase, other.Status.NominatedNodeName = c.phase, c.nominated
			result := s.explainLive(liveClient(t, pods...), pods[0])
			expect(t, "progress", result.Gang.Progress, c.want)
			expect(t, "problems", len(result.Problems), c.problems)
		})
	}
}

func TestAPodThatLooksMeantForAGang(t *testing.T) {
	s := racks(t)
	for metadata, want := range map[string]string{
		"annotations: {" + gangs.CoschedulingLabel + ": g}":                            "Make that a label",
		"labels: {" + gangs.VolcanoAnnotation + ": g}":                                 "Make that an annotation",
		"annotations: {" + oneRack + "}":                                               "ignores its " + gangs.RequiredAnnotation,
		"annotations: {" + gangs.PreferredAnnotation + ": rack}":                       "ignores its " + gangs.PreferredAnnotation,
		"annotations: {" + gangs.KueueCount + ": '2'}":                                 "ignores its " + gangs.KueueCount,
		"annotations: {" + oneRack + "}, labels: {kueue.x-k8s.io/queue-name: q}":       "",
		"annotations: {" + oneRack + "}, labels: {" + gangs.CoschedulingLabel + ": g}": "",
	} {
		result := s.explain(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: p, %s}, spec: %s}", metadata, limits(twoGPUs))).Results[0]
		if got := strings.Join(result.Mistakes, " "); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", metadata, got, want)
		}
	}
}
