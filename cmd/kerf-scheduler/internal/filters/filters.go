// Package filters runs kube-scheduler's default filters outside a pod's own scheduling cycle,
// for questions about pods that have not had their turn. The chart's profile filters with the same.
package filters

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
)

// New returns instances of their own, which see the given nodes. The name sets them apart in the scheduler's metrics.
func New(ctx context.Context, name string, handle fwk.Handle, nodes fwk.SharedLister) (framework.Framework, error) {
	defaults, err := latest.Default()
	if err != nil {
		return nil, err
	}
	profile := &defaults.Profiles[0]
	profile.SchedulerName = name
	// These deal with devices, victims and groups, or with pods that have a node.
	unwanted := sets.New(names.DynamicResources, names.DefaultPreemption, names.GangScheduling, names.DeferredPodScheduling,
		names.TopologyPlacementGenerator, names.PodGroupPodsCount)
	profile.Plugins.MultiPoint.Enabled = slices.DeleteFunc(profile.Plugins.MultiPoint.Enabled, func(p config.Plugin) bool { return unwanted.Has(p.Name) })

	return frameworkruntime.NewFramework(ctx, plugins.NewInTreeRegistry(), profile,
		// Scheduling keeps the other cores.
		frameworkruntime.WithParallelism(1),
		frameworkruntime.WithClientSet(handle.ClientSet()),
		frameworkruntime.WithInformerFactory(handle.SharedInformerFactory()),
		frameworkruntime.WithSnapshotSharedLister(nodes),
		frameworkruntime.WithPodNominator(handle),
		frameworkruntime.WithSharedCSIManager(handle.SharedCSIManager()),
		// It tells the extended resources that devices serve from those that a node counts.
		frameworkruntime.WithSharedDRAManager(handle.SharedDRAManager()),
	)
}
