package quotas

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

const (
	wakeAnnotation = "kerf.dev/retry-pods"
	// wakeInterval is the stock scheduler's longest back-off.
	wakeInterval = 10 * time.Second
	// mostWakes spares the scheduler where a pod really has no room.
	mostWakes = 3
	// refusalMemory is how long after the last refusal a pod may still be its victim.
	refusalMemory = time.Minute
)

// waker helps the stock scheduler, which sets devices aside for a pod before a quota refuses it.
// Another pod that finds no room in that moment would wait five minutes for its next try,
// as giving the devices up is no event. A change to any DeviceClass is one.
type waker struct {
	lastRefusal, lastWake time.Time
	// wakes counts by pod, since the quotas' specs last changed.
	wakes       map[types.UID]int
	generations int64
}

// wake says whether it is due again without any change.
func (w *waker) wake(ctx context.Context, api client.Client, c *census) (again bool, _ error) {
	for _, pod := range c.waiting {
		if podstate.Condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonSchedulerError {
			w.lastRefusal = time.Now()
		}
	}
	if c.generations != w.generations || time.Since(w.lastRefusal) > refusalMemory {
		w.wakes, w.generations = nil, c.generations
	}
	next := map[types.UID]int{}
	for _, pod := range c.unscheduled {
		if strings.Contains(podstate.Condition(&pod, corev1.PodScheduled).Message, "cannot allocate all claims") {
			next[pod.UID], again = w.wakes[pod.UID]+1, again || w.wakes[pod.UID] < mostWakes
		}
	}
	if again = again && time.Since(w.lastRefusal) <= refusalMemory; !again || time.Since(w.lastWake) < wakeInterval {
		return again, nil
	}
	w.wakes, w.lastWake = next, time.Now()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, wakeAnnotation, w.lastWake.UTC().Format(time.RFC3339))
	return true, client.IgnoreNotFound(api.Patch(ctx, &resourceapi.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: fleet.IsolatedClass}}, client.RawPatch(types.MergePatchType, patch)))
}
