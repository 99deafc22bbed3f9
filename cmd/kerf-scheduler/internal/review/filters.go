package review

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/informers"
	toolscache "k8s.io/client-go/tools/cache"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/backend/cache"
	"k8s.io/kubernetes/pkg/scheduler/framework"

	defaultfilters "github.com/kerf-gpu/kerf/cmd/kerf-scheduler/internal/filters"
)

// filters are the default ones, on a snapshot of their own.
type filters struct {
	plugins   framework.Framework
	informers informers.SharedInformerFactory
	// snapshot keeps its address, which the plugins hold. It is empty unless loaded.
	snapshot *cache.Snapshot
	loaded   bool
}

func newFilters(ctx context.Context, handle fwk.Handle) (*filters, error) {
	f := &filters{informers: handle.SharedInformerFactory(), snapshot: cache.NewEmptySnapshot()}
	var err error
	f.plugins, err = defaultfilters.New(ctx, "kerf-move-review", handle, f.snapshot)
	return f, err
}

// load fills the snapshot, unless that is done.
func (f *filters) load(ctx context.Context) error {
	if f.loaded {
		return nil
	}
	core := f.informers.Core().V1()
	// The factory waits only for the informers that have started.
	if !toolscache.WaitForCacheSync(ctx.Done(), core.Pods().Informer().HasSynced) {
		return ctx.Err()
	}
	f.informers.WaitForCacheSync(ctx.Done())
	nodes, err := core.Nodes().Lister().List(labels.Everything())
	if err != nil {
		return err
	}
	pods, err := core.Pods().Lister().List(labels.Everything())
	if err != nil {
		return err
	}
	known := sets.New[string]()
	for _, node := range nodes {
		known.Insert(node.Name)
	}
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !known.Has(pod.Spec.NodeName) })
	*f.snapshot, f.loaded = *cache.NewSnapshot(pods, nodes), true
	return ctx.Err()
}

func (f *filters) unload() { *f.snapshot, f.loaded = *cache.NewEmptySnapshot(), false }

// judge returns a function that gives a node's reasons against a pod, as the snapshot is now.
func (f *filters) judge(ctx context.Context, pod *corev1.Pod) func(node *corev1.Node) []string {
	state := framework.NewCycleState()
	named, preFiltered, naming := f.plugins.RunPreFilterPlugins(ctx, state, pod)
	return func(node *corev1.Node) []string {
		if !preFiltered.IsSuccess() {
			return reasonsOf(preFiltered)
		}
		if !named.AllNodes() && !named.NodeNames.Has(node.Name) {
			return []string{"node(s) didn't satisfy plugin(s) " + strings.Join(sets.List(naming), " and ")}
		}
		info, err := f.snapshot.Get(node.Name)
		if err != nil {
			return []string{err.Error()}
		}
		return reasonsOf(f.plugins.RunFilterPlugins(ctx, state, pod, info))
	}
}

// reasonsOf takes an error for a refusal, as the scheduler would bind no pod either.
func reasonsOf(status *fwk.Status) []string {
	if status.IsSuccess() {
		return nil
	}
	if reasons := status.Reasons(); len(reasons) > 0 {
		return reasons
	}
	return []string{"node(s) were refused by " + status.Plugin()}
}
