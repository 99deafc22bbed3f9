package packing

import (
	"slices"
	"sort"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// due returns the annotations of a pod that runs for some time, and must end some time from now.
func due(in time.Duration, runtime string) map[string]string {
	return map[string]string{fleet.DeadlineAnnotation: time.Now().Add(in).Format(time.RFC3339), runtimeAnnotation: runtime}
}

func TestLatestStart(t *testing.T) {
	type test struct {
		deadline, runtime string
		want              time.Time
		blames            string
	}
	noon := time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC)
	eachCase(t, map[string]test{
		"plain":                 {"2027-01-31T13:30:00Z", "1h30m", noon, ""},
		"spaces and any case":   {" 2027-01-31 13:30:00z", "1H 30m", noon, ""},
		"another zone":          {"2027-01-31T15:00:00+02:00", "1h", noon, ""},
		"no zone":               {"2027-01-31T13:00:00", "1h", noDeadline, fleet.DeadlineAnnotation},
		"no run time":           {"2027-01-31T13:00:00Z", "", noDeadline, runtimeAnnotation},
		"a run time below zero": {"2027-01-31T13:00:00Z", "-1h", noDeadline, runtimeAnnotation},
	}, func(t *testing.T, want test) {
		start, err := latestStart(testPod{annotations: map[string]string{fleet.DeadlineAnnotation: want.deadline, runtimeAnnotation: want.runtime}}.pod())
		blames := ""
		if err != nil {
			blames, _, _ = strings.Cut(err.Error(), " ")
		}
		check(t, want.want, start)
		check(t, want.blames, blames)
	})
}

func TestQueueOrder(t *testing.T) {
	// A pod's namespace is the first letter of its name, and the pods arrive in the order given.
	type arrival struct {
		name     string
		priority int32
		slack    time.Duration
	}
	type test struct {
		arrivals []arrival
		want     string
	}
	eachCase(t, map[string]test{
		"priority beats a deadline":       {[]arrival{{"a1", 0, time.Hour}, {"a2", 1, 0}}, "a2 a1"},
		"the least slack goes first":      {[]arrival{{"a1", 0, 0}, {"a2", 0, 2 * time.Hour}, {"a3", 0, time.Hour}}, "a3 a2 a1"},
		"namespaces take turns":           {[]arrival{{"a1", 0, 0}, {"a2", 0, 0}, {"a3", 0, 0}, {"b1", 0, 0}, {"b2", 0, 0}}, "a1 b1 a2 b2 a3"},
		"a deadline long past is ignored": {[]arrival{{"a1", 0, 0}, {"b1", 0, -48 * time.Hour}}, "a1 b1"},
		"deadlines do not shut others out": {
			append(slices.Repeat([]arrival{{"a", 0, time.Hour}}, urgentPerRound+1), arrival{"b", 0, 0}), strings.Repeat("a ", urgentPerRound) + "b a",
		},
	}, func(t *testing.T, test test) {
		queueRounds = newRounds()
		var queue []*framework.QueuedPodInfo
		for i, a := range test.arrivals {
			pod := testPod{name: a.name, priority: a.priority}.pod()
			pod.Namespace, pod.UID = a.name[:1], podIn("pod", i).UID
			if a.slack != 0 {
				pod.Annotations = due(a.slack+time.Hour, "1h")
			}
			queueRounds.assign(pod)
			queue = append(queue, queued(pod))
			time.Sleep(time.Second)
		}
		slices.Reverse(queue)
		sort.SliceStable(queue, func(i, j int) bool { return new(Plugin).Less(queue[i], queue[j]) })
		var names []string
		for _, info := range queue {
			names = append(names, info.Pod.Name)
		}
		check(t, test.want, strings.Join(names, " "))
	})
}

func queued(pod *corev1.Pod) *framework.QueuedPodInfo {
	return &framework.QueuedPodInfo{PodInfo: &framework.PodInfo{Pod: pod}, QueueingParams: framework.QueueingParams{Timestamp: time.Now()}}
}

func TestAPodYieldsOnceToAMoreUrgentOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, gpuCounts{"a": 1}, testPod{name: "holder", wants: "whole"},
			testPod{name: "urgent", wants: "whole", annotations: due(2*time.Hour, "1h")}, testPod{name: "relaxed", wants: "whole"})
		c.expect("holder", outcome{Got: "a/gpu0"})
		c.expect("urgent", outcome{})
		c.unreserve("holder", "a")
		c.expect("relaxed", outcome{})
		c.expect("relaxed", outcome{Got: "a/gpu0"})
	})
}

func TestAWaitingPodIsToldWhenItsDeadlineIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t, gpuCounts{"a": 0}, testPod{name: "pod", wants: "whole", annotations: due(time.Hour+time.Minute, "1h")})
		c.expect("pod", outcome{})
		time.Sleep(time.Minute - time.Second)
		check(t, nil, c.eventReasons())
		time.Sleep(time.Second)
		check(t, []string{"DeadlineUnreachable"}, c.eventReasons())
	})
}
