package packing

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

func TestPlacement(t *testing.T) {
	type test struct {
		nodes   gpuCounts
		running []testPod
		pod     testPod
		want    string
	}
	spread := map[string]string{fleet.PlacementAnnotation: " Spread"}
	eachCase(t, map[string]test{
		"equal nodes go by name":           {gpuCounts{"c": 1, "a": 1, "b": 1}, nil, testPod{wants: "whole"}, "a/gpu0"},
		"a full node is filtered out":      {gpuCounts{"a": 1, "b": 1}, running("a/gpu0-1g-3"), testPod{wants: "whole"}, "b/gpu0"},
		"a GPU in use before an empty one": {gpuCounts{"a": 1, "b": 2}, running("b/gpu1-2g-0"), testPod{wants: "1g"}, "b/gpu1-1g-2"},
		"the smallest device that will do": {gpuCounts{"a": 1}, running("a/gpu0-2g-0"), testPod{wants: "mig"}, "a/gpu0-1g-2"},
		"spread takes the emptier node":    {gpuCounts{"a": 2, "b": 2}, running("a/gpu0"), testPod{wants: "whole", annotations: spread}, "b/gpu0"},
		"a selector sees the real UUID":    {gpuCounts{"a": 2, "b": 2}, nil, testPod{wants: "whole", selector: `attr.uuid == "bgpu1"`}, "b/gpu1"},
		"the first alternative beats a cheaper second": {
			gpuCounts{"a": 1, "b": 1}, running("a/gpu0-2g-0", "a/gpu0-1g-2"), testPod{wants: "whole|1g"}, "b/gpu0",
		},
		"the second alternative if the first has no room": {gpuCounts{"a": 1}, running("a/gpu0-2g-0"), testPod{wants: "whole|2g"}, "a/gpu0-2g-2"},
		"upstream's path takes the fewest free GPUs":      {gpuCounts{"a": 2, "b": 1}, nil, testPod{wants: "whole", all: true}, "b/gpu0"},
	}, func(t *testing.T, test test) {
		test.pod.name = "pod"
		newCluster(t, test.nodes, append(test.running, test.pod)...).expect("pod", outcome{Got: test.want})
	})
}

func TestRoomIsKeptForWhatWasAskedForBefore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, gpuCounts{"a": 1}, append(running("a/gpu0-1g-2"), testPod{name: "half", wants: "2g"}, testPod{name: "quarter", wants: "1g"})...)
		c.expect("half", outcome{Got: "a/gpu0-2g-0"})
		c.unreserve("half", "a")
		c.expect("quarter", outcome{Got: "a/gpu0-1g-3"})
	})
}

func TestARefusalSaysWhyAndWhetherPreemptionMayHelp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, gpuCounts{"full": 1, "plain": 0}, append(running("full/gpu0"), testPod{name: "pod", wants: "whole"})...)
		_, refusal := c.schedule("pod")
		explanation, _, _ := strings.Cut(refusal.PostFilterMsg, ", preemption:")
		got := map[string]string{"pod": explanation}
		for _, node := range []string{"full", "plain"} {
			status := refusal.NodeToStatus.Get(node)
			got[node] = fmt.Sprint(status.Code(), ": ", status.Message())
		}
		check(t, map[string]string{
			"full":  "Unschedulable: " + noRoom,
			"plain": "UnschedulableAndUnresolvable: " + noRoom,
			"pod":   "needs a whole GPU; 1 GPU offers that, and is in use",
		}, got)
	})
}

func TestReserveTakesDevicesAndUnreserveReturnsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, gpuCounts{"a": 1}, testPod{name: "first", wants: "whole"}, testPod{name: "second", wants: "whole"})
		c.expect("first", outcome{Got: "a/gpu0"})
		c.expect("second", outcome{})
		c.unreserve("first", "a")
		c.expect("second", outcome{Got: "a/gpu0"})
	})
}

func TestPreemption(t *testing.T) {
	type test struct {
		nodes   gpuCounts
		running []testPod
		wants   string
		want    outcome
	}
	quarters := running("a/gpu0-1g-0", "a/gpu0-1g-1", "a/gpu0-1g-2", "a/gpu0-1g-3")
	eachCase(t, map[string]test{
		// Upstream alone would spare the older pod, and evict the four.
		"one large pod and not four small ones": {
			gpuCounts{"a": 2}, append([]testPod{{name: "a-big", holds: "a/gpu1"}}, quarters...), "whole", outcome{Victims: []string{"a-big"}, Nominated: "a"},
		},
		"four small pods and not one of higher priority": {
			gpuCounts{"a": 2}, append([]testPod{{name: "big", holds: "a/gpu1", priority: 5}}, quarters...), "whole",
			outcome{Victims: []string{"a-gpu0-1g-0", "a-gpu0-1g-1", "a-gpu0-1g-2", "a-gpu0-1g-3"}, Nominated: "a"},
		},
		"only the pod that blocks a half": {
			gpuCounts{"a": 1}, running("a/gpu0-1g-0", "a/gpu0-1g-1", "a/gpu0-1g-3"), "2g", outcome{Victims: []string{"a-gpu0-1g-3"}, Nominated: "a"},
		},
		"the node with the lowest priority": {
			gpuCounts{"a": 1, "b": 1}, append(running("b/gpu0"), testPod{name: "high", holds: "a/gpu0", priority: 5}), "whole",
			outcome{Victims: []string{"b-gpu0"}, Nominated: "b"},
		},
		"nobody if a pod of equal priority stays in the way": {
			gpuCounts{"a": 1}, append(running("a/gpu0-1g-0"), testPod{name: "equal", holds: "a/gpu0-1g-1", priority: 10}), "whole", outcome{},
		},
		"nobody if a claim is about to be freed": {
			gpuCounts{"a": 1, "b": 1}, append(running("a/gpu0"), testPod{name: "ended", holds: "b/gpu0", gone: true}), "whole", outcome{},
		},
	}, func(t *testing.T, test test) {
		newCluster(t, test.nodes, append(test.running, testPod{name: "pod", wants: test.wants, priority: 10})...).expect("pod", test.want)
	})
}

func TestANominatedPodKeepsItsRoom(t *testing.T) {
	type test struct {
		priority int32
		want     string
	}
	eachCase(t, map[string]test{"from its equals": {10, ""}, "but not from a higher priority": {11, "a/gpu0-2g-2"}}, func(t *testing.T, test test) {
		c := newCluster(t, gpuCounts{"a": 1}, testPod{name: "victim", holds: "a/gpu0-2g-0"},
			testPod{name: "nominee", wants: "whole", priority: 10}, testPod{name: "other", wants: "2g", priority: test.priority})
		c.expect("nominee", outcome{Victims: []string{"victim"}, Nominated: "a"})
		c.expect("other", outcome{Got: test.want})
	})
}

func TestEachVictimIsLogged(t *testing.T) {
	defer klog.CaptureState().Restore()
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, gpuCounts{"a": 1}, append(running("a/gpu0-2g-0", "a/gpu0-2g-2"), testPod{name: "pod", wants: "whole", priority: 10})...)
		// Preemption runs in the background, with the global logger.
		klog.SetLoggerWithOptions(klog.FromContext(c.ctx), klog.ContextualLogger(true))
		c.schedule("pod")
		const rest = ` node="a" reason="a pod of higher priority found no room" preemptor="team/pod" victimPriority=0 preemptorPriority=10`
		check(t, []string{`victim="team/a-gpu0-2g-0"` + rest, `victim="team/a-gpu0-2g-2"` + rest}, slices.Sorted(slices.Values(c.logged("Preempted a pod"))))
	})
}

func TestAPlacementIsLogged(t *testing.T) {
	type test struct {
		verbosity int
		pod       testPod
		want      []string
	}
	eachCase(t, map[string]test{
		"not below its level": {decisionLevel - 1, testPod{wants: "whole", all: true}, nil},
		"with the runner-up": {decisionLevel, testPod{wants: "1g"}, []string{
			`node="b" devices=["gpu0-1g-1"] option=0 cost={"Bulk":6442450944} score=100 runnerUp="c" runnerUpOption=0 runnerUpCost={"Bulk":6442450944} runnerUpScore=99`,
		}},
		"with the reason for upstream's path": {decisionLevel, testPod{wants: "whole", all: true}, []string{
			`upstreamReason="special_request"`, `node="a" devices=["gpu0"] option=0 cost={"Bulk":0} upstreamReason="special_request"`,
		}},
	}, func(t *testing.T, test test) {
		test.pod.name = "pod"
		c := newCluster(t, gpuCounts{"a": 1, "b": 1, "c": 1}, append(running("b/gpu0-1g-0", "c/gpu0-2g-0"), test.pod)...)
		c.logAt(test.verbosity)
		c.schedule("pod")
		check(t, test.want, append(c.logged("Leaving the search for devices to DynamicResources"), c.logged("Chose a placement")...))
	})
}
