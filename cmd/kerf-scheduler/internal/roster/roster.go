// Package roster knows each gang's pods and its PodGroup. It watches PodGroups of a kind, and
// pods that have succeeded, only once a pod has such a marker, so a cluster without gangs pays nothing.
package roster

import (
	"context"
	"errors"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
)

const (
	byGang = "kerf.dev/gang"
	// firstListTime is how long the first question about a kind waits for its list.
	firstListTime = 500 * time.Millisecond
)

// Roster is safe for concurrent use.
type Roster struct {
	ctx       context.Context
	handle    fwk.Handle
	api       dynamic.Interface
	live      cache.Indexer
	succeeded func() cache.Indexer
	podGroups map[gangs.Kind]func() cache.Indexer
}

// New must be called before the scheduler's informers start. A gang's waiting pods are tried again when its PodGroup changes.
func New(ctx context.Context, handle fwk.Handle, api dynamic.Interface) (*Roster, error) {
	pods := handle.SharedInformerFactory().Core().V1().Pods().Informer()
	r := &Roster{ctx: ctx, handle: handle, api: api, live: pods.GetIndexer(), podGroups: map[gangs.Kind]func() cache.Indexer{}}
	r.succeeded = sync.OnceValue(r.watchSucceeded)
	for _, kind := range []gangs.Kind{gangs.Kubernetes, gangs.Coscheduling, gangs.Volcano} {
		r.podGroups[kind] = sync.OnceValue(func() cache.Indexer { return r.watchPodGroups(kind) })
	}
	// Several profiles share the informer.
	if r.live.GetIndexers()[byGang] != nil {
		return r, nil
	}
	return r, pods.AddIndexers(cache.Indexers{byGang: indexByGang})
}

func indexOf(key gangs.Key) string { return string(key.Kind) + "/" + key.String() }

func indexByGang(object any) ([]string, error) {
	if key, marked := gangs.KeyOf(object.(*corev1.Pod)); marked {
		return []string{indexOf(key)}, nil
	}
	return nil, nil
}

func podsIn(index cache.Indexer, key gangs.Key) (pods []*corev1.Pod) {
	objects, _ := index.ByIndex(byGang, indexOf(key)) // The index exists.
	for _, object := range objects {
		pods = append(pods, object.(*corev1.Pod))
	}
	return pods
}

// Pods returns a gang's, with those that have succeeded.
func (r *Roster) Pods(key gangs.Key) []*corev1.Pod {
	pods := podsIn(r.live, key)
	for _, pod := range podsIn(r.succeeded(), key) {
		// One watch may be ahead of the other.
		if _, live, _ := r.live.Get(pod); !live {
			pods = append(pods, pod)
		}
	}
	return pods
}

// Declaration is nil if there is no PodGroup.
func (r *Roster) Declaration(key gangs.Key) *gangs.Declaration {
	if r.podGroups[key.Kind] == nil {
		return nil
	}
	object, exists, _ := r.podGroups[key.Kind]().GetByKey(key.String()) // A cache cannot fail.
	if !exists {
		return nil
	}
	declared, err := gangs.Decode(key.Kind, object.(*unstructured.Unstructured))
	if err != nil {
		return nil
	}
	return declared
}

func (r *Roster) retry(key gangs.Key) {
	waiting := map[string]*corev1.Pod{}
	for _, pod := range podsIn(r.live, key) {
		if pod.Spec.NodeName == "" {
			waiting[string(pod.UID)] = pod
		}
	}
	if len(waiting) > 0 {
		r.handle.Activate(klog.FromContext(r.ctx), waiting)
	}
}

func (r *Roster) watchPodGroups(kind gangs.Kind) cache.Indexer {
	resource, _ := kind.PodGroups()
	informer := dynamicinformer.NewFilteredDynamicInformer(r.api, resource, metav1.NamespaceAll, 0, cache.Indexers{}, nil).Informer()
	changed := func(object any) {
		group := object.(*unstructured.Unstructured)
		r.retry(gangs.Key{Kind: kind, Namespace: group.GetNamespace(), Name: group.GetName()})
	}
	return r.start(informer, func(object any) (any, error) {
		object.(*unstructured.Unstructured).SetManagedFields(nil)
		return object, nil
	}, cache.ResourceEventHandlerFuncs{AddFunc: changed, UpdateFunc: func(old, object any) {
		if old.(*unstructured.Unstructured).GetGeneration() != object.(*unstructured.Unstructured).GetGeneration() {
			changed(object)
		}
	}})
}

// watchSucceeded makes up for the scheduler's own informer, which leaves such pods out.
func (r *Roster) watchSucceeded() cache.Indexer {
	informer := coreinformers.NewFilteredPodInformer(r.handle.ClientSet(), metav1.NamespaceAll, 0, cache.Indexers{byGang: indexByGang},
		func(options *metav1.ListOptions) {
			options.FieldSelector = "status.phase=" + string(corev1.PodSucceeded)
		})
	return r.start(informer, trim, cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		if key, marked := gangs.KeyOf(object.(*corev1.Pod)); marked {
			r.retry(key)
		}
	}})
}

// trim keeps what counts a pod towards its gang.
func trim(object any) (any, error) {
	whole := object.(*corev1.Pod)
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: whole.Namespace, Name: whole.Name, ResourceVersion: whole.ResourceVersion}}
	if _, marked := gangs.KeyOf(whole); marked && whole.Status.Phase == corev1.PodSucceeded {
		pod.ObjectMeta, pod.Spec.SchedulingGroup, pod.Status.Phase = whole.ObjectMeta, whole.Spec.SchedulingGroup, whole.Status.Phase
		pod.ManagedFields = nil
	}
	return pod, nil
}

func (r *Roster) start(informer cache.SharedIndexInformer, transform cache.TransformFunc, handler cache.ResourceEventHandler) cache.Indexer {
	_, err := informer.AddEventHandler(handler)
	if err = errors.Join(err, informer.SetTransform(transform)); err != nil {
		klog.FromContext(r.ctx).Error(err, "Cannot follow the changes of gangs")
	}
	go informer.RunWithContext(r.ctx)
	ctx, stop := context.WithTimeout(r.ctx, firstListTime)
	defer stop()
	cache.WaitFor(ctx, "", informer.HasSyncedChecker())
	return informer.GetIndexer()
}
