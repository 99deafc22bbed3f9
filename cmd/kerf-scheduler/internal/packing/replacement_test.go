package packing

import (
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// moving is the status while the pod of owner "job", at priority 5, moves from a half on node a to one on node b.
func moving() v1alpha1.GPUConsolidationStatus {
	return v1alpha1.GPUConsolidationStatus{
		InProgress: &v1alpha1.StepInProgress{BoundBy: metav1.NewTime(time.Now().Add(5 * time.Minute))},
		RecentMoves: []v1alpha1.RecentMove{{
			OwnerUID: "job", From: "a", PlannedTo: "b", At: metav1.Now(), Outcome: v1alpha1.MoveInProgress,
			Booking: &v1alpha1.Booking{Devices: []v1alpha1.BookedDevice{{Name: "gpu0-2g-2"}}, Vacated: []string{"gpu0-2g-0"}, Priority: 5},
		}},
	}
}

func TestBookings(t *testing.T) {
	type test struct {
		running []testPod
		pod     testPod
		after   time.Duration
		want    outcome
	}
	onlyBooked := running("a/gpu0", "b/gpu0-2g-0")
	onlyAQuarter := running("a/gpu0-2g-0", "a/gpu0-1g-2", "b/gpu0")
	eachCase(t, map[string]test{
		"a replacement gets its booking, though a has a better fit": {running("a/gpu0-2g-0"), testPod{wants: "2g", owner: "job"}, 0, outcome{Got: "b/gpu0-2g-2"}},
		"so does one with alternatives":                             {running("a/gpu0-2g-0"), testPod{wants: "1g|2g", owner: "job"}, 0, outcome{Got: "b/gpu0-2g-2"}},
		"with its booking taken, it gets an equal device":           {running("a/gpu0-1g-0", "b/gpu0"), testPod{wants: "mig", owner: "job"}, 0, outcome{Got: "a/gpu0-2g-2"}},
		"it refuses a smaller device, and preempts nobody":          {onlyAQuarter, testPod{wants: "mig", owner: "job", priority: 5}, 0, outcome{}},
		"after a minute it takes the smaller device":                {onlyAQuarter, testPod{wants: "mig", owner: "job"}, time.Minute, outcome{Got: "a/gpu0-1g-3"}},
		"another pod keeps out, and preempts nobody":                {onlyBooked, testPod{wants: "2g", owner: "other", priority: 5}, 0, outcome{}},
		"a higher priority takes the booking":                       {onlyBooked, testPod{wants: "2g", priority: 6}, 0, outcome{Got: "b/gpu0-2g-2"}},
		"a booking expires":                                         {onlyBooked, testPod{wants: "2g"}, 5 * time.Minute, outcome{Got: "b/gpu0-2g-2"}},
	}, func(t *testing.T, test test) {
		test.pod.name = "pod"
		c := newCluster(t, gpuCounts{"a": 1, "b": 1}, append(test.running, test.pod)...)
		c.plugin.bookings.note(moving())
		time.Sleep(test.after)
		c.expect("pod", test.want)
	})
}

func TestAReplacementWaitsForTheOldPodToEnd(t *testing.T) {
	type test struct {
		after time.Duration
		// want is whether a node other than the booked one passes.
		want bool
	}
	eachCase(t, map[string]test{
		"it has only its booking while the old pod may hold its port": {45 * time.Second, false},
		"then it may take any device as capable":                      {100 * time.Second, true},
	}, func(t *testing.T, test test) {
		c := newCluster(t, gpuCounts{"a": 1, "b": 1}, testPod{name: "pod", wants: "2g", owner: "job"})
		spec := &c.pods["pod"].Spec
		spec.TerminationGracePeriodSeconds, spec.Containers = new(int64(30)), []corev1.Container{{Ports: []corev1.ContainerPort{{HostPort: 80}}}}
		c.plugin.bookings.note(moving())
		time.Sleep(test.after)
		must(t, c.scheduler.Cache.UpdateSnapshot(klog.FromContext(c.ctx), c.snapshot))
		state := framework.NewCycleState()
		_, status, _ := c.profile.RunPreFilterPlugins(c.ctx, state, c.pods["pod"])
		must(t, status.AsError())
		other, err := c.snapshot.Get("a")
		must(t, err)
		check(t, test.want, c.profile.RunFilterPlugins(c.ctx, state, c.pods["pod"], other).IsSuccess())
	})
}

func TestANodeThatIsBeingEmptiedIsRefilledLast(t *testing.T) {
	type test struct {
		running []testPod
		after   time.Duration
		want    string
	}
	eachCase(t, map[string]test{
		"another node in use goes first, though it fits worse": {running("a/gpu0-1g-0", "b/gpu0-2g-0"), 0, "b"},
		"an empty node does not":                               {running("a/gpu0-1g-0"), 0, "a"},
		"a plan that is stale has no say":                      {running("a/gpu0-1g-0", "b/gpu0-2g-0"), time.Hour, "a"},
	}, func(t *testing.T, test test) {
		c := newCluster(t, gpuCounts{"a": 1, "b": 1}, append(test.running, testPod{name: "pod", wants: "1g"})...)
		c.plugin.bookings.note(v1alpha1.GPUConsolidationStatus{Emptying: "a", StaleAt: metav1.NewTime(time.Now().Add(time.Hour))})
		time.Sleep(test.after)
		got, _ := c.schedule("pod")
		check(t, test.want, got.Got[:1])
	})
}

func TestAPodThatABookingKeptOutIsRetried(t *testing.T) {
	type test struct {
		change func(*bookings)
		want   []string
	}
	eachCase(t, map[string]test{
		"not while the step goes on": {func(*bookings) { time.Sleep(4 * time.Minute) }, nil},
		"when the step ends":         {func(b *bookings) { b.note(v1alpha1.GPUConsolidationStatus{}) }, []string{"pod"}},
		"when the step changes":      {func(b *bookings) { b.note(moving()) }, []string{"pod"}},
		"when the step expires":      {func(*bookings) { time.Sleep(5 * time.Minute) }, []string{"pod"}},
	}, func(t *testing.T, test test) {
		c := newCluster(t, gpuCounts{"b": 1}, testPod{name: "pod", wants: "whole"})
		c.plugin.bookings.note(moving())
		c.expect("pod", outcome{})
		test.change(c.plugin.bookings)
		check(t, test.want, slices.Sorted(maps.Keys(c.plugin.bookings.release(time.Now()))))
	})
}
