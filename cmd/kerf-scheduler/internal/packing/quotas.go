package packing

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/incluster"
)

// quotas follows which GPUQuotas select which namespaces. Scheduling never waits for it:
// the controller's admission has the last word on every allocation.
type quotas struct {
	namespaces corelisters.NamespaceLister
	// changed says that waiting pods should be tried again.
	changed atomic.Bool
	// budgetOpened says so for the pods that may take GPUs back.
	budgetOpened atomic.Bool

	mutex sync.Mutex
	all   quota.Set
	// selecting remembers answers by namespace.
	selecting map[string]quota.Set
}

func newQuotas(factory informers.SharedInformerFactory) (*quotas, error) {
	namespaces := factory.Core().V1().Namespaces()
	q := &quotas{namespaces: namespaces.Lister(), selecting: map[string]quota.Set{}}
	_, err := namespaces.Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(object any) { q.forget(object.(*corev1.Namespace).Name) },
		UpdateFunc: func(old, object any) {
			if namespace := object.(*corev1.Namespace); !maps.Equal(old.(*corev1.Namespace).Labels, namespace.Labels) {
				q.forget(namespace.Name)
			}
		},
	})
	_, budgetsErr := factory.Policy().V1().PodDisruptionBudgets().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{
		DeleteFunc: func(any) { q.budgetOpened.Store(true) },
		UpdateFunc: func(old, object any) {
			if old.(*policyv1.PodDisruptionBudget).Status.DisruptionsAllowed < object.(*policyv1.PodDisruptionBudget).Status.DisruptionsAllowed {
				q.budgetOpened.Store(true)
			}
		},
	})
	return q, errors.Join(err, budgetsErr)
}

func (q *quotas) watch(ctx context.Context, cluster *rest.Config) error {
	api, err := incluster.KerfClient(cluster)
	if err != nil {
		return err
	}
	var (
		store    cache.Store
		informer cache.Controller
	)
	reread := func(any) {
		var all []v1alpha1.GPUQuota
		for _, object := range store.List() {
			all = append(all, *object.(*v1alpha1.GPUQuota))
		}
		q.set(all)
	}
	store, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(api, "gpuquotas", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &v1alpha1.GPUQuota{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: reread, DeleteFunc: reread, UpdateFunc: func(old, object any) {
			if before, now := old.(*v1alpha1.GPUQuota), object.(*v1alpha1.GPUQuota); before.Generation != now.Generation || before.UID != now.UID {
				reread(object)
			}
		}},
	})
	go informer.RunWithContext(ctx)
	return nil
}

func (q *quotas) set(all []v1alpha1.GPUQuota) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.all, q.selecting = quota.Compile(all), map[string]quota.Set{}
	q.changed.Store(true)
}

func (q *quotas) forget(namespace string) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if _, known := q.selecting[namespace]; known {
		delete(q.selecting, namespace)
		q.changed.Store(true)
	}
}

func (q *quotas) exist() bool {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return len(q.all) > 0
}

func (q *quotas) of(name string) quota.Set {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	selecting, known := q.selecting[name]
	if !known && len(q.all) > 0 {
		if namespace, err := q.namespaces.Get(name); err == nil {
			selecting = q.all.Selecting(namespace.Labels)
		}
		q.selecting[name] = selecting
	}
	return selecting
}

// retriedForQuotas returns the pods without a node, that a change since the last call may help.
func (p *Plugin) retriedForQuotas() map[string]*corev1.Pod {
	all, budgetOpened := p.quotas.changed.Swap(false), p.quotas.budgetOpened.Swap(false)
	if !all && (!budgetOpened || !p.quotas.exist()) {
		return nil
	}
	waiting := map[string]*corev1.Pod{}
	pods, _ := p.podLister.List(labels.Everything()) // A cache cannot fail.
	for _, pod := range pods {
		if pod.Spec.NodeName == "" && (all || p.quotas.of(pod.Namespace).Team() != nil) {
			waiting[string(pod.UID)] = pod
		}
	}
	return waiting
}
