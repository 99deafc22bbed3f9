package packing

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

func podIn(namespace string, number int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, UID: types.UID(fmt.Sprint(namespace, number))}}
}

func anyPod(*corev1.Pod) bool { return true }

func TestANamespaceIsThrottledOnlyWhileAnotherWaits(t *testing.T) {
	now := time.Unix(1e9, 0)
	all := newThrottle(func() time.Time { return now })
	all.charge("costly", 200*time.Millisecond, true)
	if all.mustWait(podIn("costly", 0), false) {
		t.Error("it is throttled with nobody waiting")
	}
	all.admits(podIn("honest", 0))
	if !all.mustWait(podIn("costly", 1), false) || all.mustWait(podIn("honest", 0), false) {
		t.Error("the wrong one goes first")
	}
	for i := range 2 * releaseBatch {
		all.park(podIn("costly", i), 0)
	}
	if all.admits(podIn("costly", 0)) || len(all.release(anyPod)) > 0 {
		t.Error("a pod got out while its namespace is throttled")
	}
	now = now.Add(cooldownFactor * 200 * time.Millisecond)
	if released := all.release(anyPod); len(released) != releaseBatch {
		t.Errorf("%d pods were released", len(released))
	}
}

func TestCostlyNamespacesDoNotFollowEachOther(t *testing.T) {
	now := time.Unix(1e9, 0)
	all := newThrottle(func() time.Time { return now })
	all.charge("first", 200*time.Millisecond, true)
	now = now.Add(time.Second)
	all.charge("second", 200*time.Millisecond, true)
	all.admits(podIn("honest", 0))
	if !all.mustWait(podIn("first", 0), false) {
		t.Error("no gap was left")
	}
	if now = now.Add(200 * time.Millisecond); all.mustWait(podIn("first", 0), false) {
		t.Error("the gap does not end")
	}
}

func TestAPauseIsNotCutShort(t *testing.T) {
	now := time.Unix(1e9, 0)
	all, pod := newThrottle(func() time.Time { return now }), podIn("costly", 0)
	all.park(pod, time.Minute)
	all.park(pod, 0)
	if now = now.Add(59 * time.Second); len(all.release(anyPod)) > 0 || all.admits(pod) {
		t.Error("the pod is back early")
	}
	if now = now.Add(time.Second); len(all.release(anyPod)) != 1 || !all.admits(pod) {
		t.Error("the pod is not back")
	}
}

func TestANewcomerJoinsTheCurrentRound(t *testing.T) {
	queue := newRounds()
	for i := range 100 {
		queue.assign(podIn("busy", i))
	}
	for i := range 10 {
		queue.serve(podIn("busy", i))
	}
	queue.assign(podIn("new", 0))
	if newcomer, next := queue.roundOf(podIn("new", 0)), queue.roundOf(podIn("busy", 10)); newcomer >= next {
		t.Errorf("it is in round %d, and the backlog goes on in %d", newcomer, next)
	}
}

func TestAPastDeadlineGivesNoHeadStart(t *testing.T) {
	created := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	for deadline, want := range map[string]time.Time{
		"1970-01-01T00:00:00Z": noDeadline,
		"2027-01-01T12:30:00Z": created,
		"2027-01-01T15:00:00Z": created.Add(2 * time.Hour),
	} {
		pod := podIn("a", 0)
		pod.CreationTimestamp, pod.Annotations = metav1.NewTime(created), map[string]string{fleet.DeadlineAnnotation: deadline, runtimeAnnotation: "1h"}
		if got := urgencyOf(pod); !got.Equal(want) {
			t.Errorf("%s ranks as %v", deadline, got)
		}
	}
}

func TestASearchGoesOnWhereItStopped(t *testing.T) {
	plugin, record := &Plugin{}, &podRecord{}
	nodes := []*candidate{{name: "a", machine: &fleet.Machine{}}, {name: "b", machine: &fleet.Machine{}}, {name: "c", machine: &fleet.Machine{}}}
	for attempt := range nodes {
		b := &budget{plugin: plugin, record: record, cores: make(chan struct{}, 1)}
		b.phase.Store(&phase{stop: func() {}})
		b.beginFilter.Do(func() { b.begin(time.Hour) })
		var searched []string
		for _, c := range nodes {
			b.search(t.Context(), c, func(context.Context) *fwk.Status {
				searched = append(searched, c.name)
				return fwk.NewStatus(fwk.Unschedulable, noRoom)
			})
			// Each attempt has time for one node.
			if len(searched) > 0 {
				b.endPhase()
			}
		}
		if len(searched) != 1 || searched[0] != nodes[attempt].name || b.incomplete.Load() != (attempt < 2) {
			t.Errorf("attempt %d searched %v, and incomplete is %v", attempt, searched, b.incomplete.Load())
		}
	}
}
