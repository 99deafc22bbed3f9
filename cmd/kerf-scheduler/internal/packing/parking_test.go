package packing

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/kubernetes/pkg/scheduler/framework"
)

func TestACostlyPodIsParkedForLongerEachTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		costly := strings.Repeat("[0, 1, 2, 3, 4, 5, 6, 7, 8, 9].all(x, ", 5) + "x >= 0" + strings.Repeat(")", 5)
		c := newCluster(t, gpuCounts{"a": 1}, testPod{name: "victim", holds: "a/gpu0"}, testPod{name: "pod", wants: "whole", selector: costly, priority: 10})
		var pauses []int
		for range 11 {
			c.expect("pod", outcome{})
			check(t, []string{"TooCostly"}, c.eventReasons())
			seconds := 0
			for ; !c.plugin.PreEnqueue(c.ctx, c.pods["pod"]).IsSuccess(); seconds++ {
				time.Sleep(time.Second)
				c.plugin.throttle.release(anyPod)
			}
			pauses = append(pauses, seconds)
		}
		check(t, []int{1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300}, pauses)
	})
}

func TestASearchThatRanOutOfTime(t *testing.T) {
	type test struct {
		incomplete, nodeTimedOut, nodeRefused bool
		// timedOutBefore says that a node timed out in an earlier attempt.
		timedOutBefore bool
		postponements  int
		want           string
	}
	eachCase(t, map[string]test{
		"a complete search is a plain refusal":             {nodeRefused: true},
		"one that got further goes on":                     {incomplete: true, nodeTimedOut: true, nodeRefused: true, want: unfinished},
		"one that got nowhere is parked":                   {incomplete: true, nodeTimedOut: true, want: costlySearch},
		"one that never ends is parked":                    {incomplete: true, nodeRefused: true, postponements: 50, want: costlySearch},
		"one that ends, but has skipped a node, is parked": {timedOutBefore: true, want: costlySearch},
	}, func(t *testing.T, test test) {
		c := newCluster(t, nil, testPod{name: "pod", wants: "whole"})
		b := c.plugin.newBudget(framework.NewCycleState(), c.pods["pod"])
		b.incomplete.Store(test.incomplete)
		b.nodeTimedOut.Store(test.nodeTimedOut)
		b.nodeRefused.Store(test.nodeRefused)
		b.record.nodeSearch.nodeTimedOut, b.record.postponements = test.timedOutBefore, test.postponements
		check(t, test.want, b.parkIfIncomplete().Message())
		check(t, test.want == "", c.plugin.PreEnqueue(c.ctx, c.pods["pod"]).IsSuccess())
	})
}
