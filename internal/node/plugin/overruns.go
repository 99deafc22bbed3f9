package plugin

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/node/containers"
	"github.com/kerf-gpu/kerf/internal/node/limits"
	"github.com/kerf-gpu/kerf/internal/node/mps"
)

func (n *node) newEnforcer() *limits.Enforcer {
	host := containers.Host(n.options.HostRoot)
	return &limits.Enforcer{
		Host: host, MPS: mps.Directory(n.options.MPSDir),
		ClaimsOn: n.reservations.ClaimsOn, Revision: n.reservations.Revision,
		Mode: n.plan.MemoryLimits, Kill: host.Kill, Report: n.reportOverrun,
	}
}

func (n *node) reportOverrun(o limits.Overrun) {
	n.metrics.overruns.WithLabelValues(o.Namespace, string(o.Outcome)).Inc()
	pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: o.Namespace, Name: o.Pod, UID: types.UID(o.PodUID)}
	n.notices.raiseOn(pod, notice{v1alpha1.MemoryExceededReason, o.String()})
}

// keepHearingStarts never ends the plugin: without it, a container is limited at the next look.
func (n *node) keepHearingStarts(ctx context.Context) {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := n.limits.ServeStarts(ctx, n.options.stateDir()); err != nil {
			klog.FromContext(ctx).Error(err, "Cannot limit containers' GPU memory as they start")
		}
	}, time.Minute)
}
