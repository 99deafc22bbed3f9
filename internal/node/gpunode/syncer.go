package gpunode

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

const (
	gpuNodes    = "gpunodes"
	gpuPolicies = "gpupolicies"

	requestTimeout = 15 * time.Second
	// recheck is how soon a waiting node notices that the last policy is gone.
	recheck = 10 * time.Second
	// recheckAPI is how soon a node notices that Kerf's CRDs have been installed,
	// or that it is serving in spite of a policy.
	recheckAPI = time.Minute
)

// Link keeps a Plan in step with the node's GPUNode, and writes that object's status.
type Link struct {
	plan    *Plan
	node    string
	api     rest.Interface
	nodes   corev1client.NodeInterface
	install installation
	changed func()

	status  atomic.Pointer[v1alpha1.GPUNodeStatus]
	waiting atomic.Bool
	wake    chan struct{}

	// watched is the object as the informer last saw it, or nil.
	watched  atomic.Pointer[v1alpha1.GPUNode]
	watching bool

	inUse    *inUseLabel
	policies policyStanding
}

// NewLink takes a function to call when the plan has changed.
func NewLink(plan *Plan, config *rest.Config, nodes corev1client.NodeInterface, node string, changed func()) (*Link, error) {
	scheme := runtime.NewScheme()
	if err := v1alpha1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	install, err := findInstallation(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath, config.GroupVersion = "/apis", &v1alpha1.GroupVersion
	config.ContentType, config.NegotiatedSerializer = runtime.ContentTypeJSON, serializer.NewCodecFactory(scheme).WithoutConversion()
	api, err := rest.RESTClientFor(config)
	l := &Link{plan: plan, node: node, api: api, nodes: nodes, install: install, changed: changed, wake: make(chan struct{}, 1)}
	l.inUse = &inUseLabel{nodes: nodes, node: node, install: install, need: l.need, wake: make(chan struct{}, 1)}
	return l, err
}

// Report sets the status to write, and does not wait. The GPUs that it lists
// are those that need a plan.
func (l *Link) Report(status v1alpha1.GPUNodeStatus) {
	if old := l.status.Swap(&status); old == nil || !equality.Semantic.DeepEqual(*old, status) {
		l.kick()
	}
}

// Waiting says that the cluster has policies and a controller, and some GPU has no plan yet.
func (l *Link) Waiting() bool {
	return l.waiting.Load()
}

func (l *Link) kick() {
	nudge(l.wake)
	nudge(l.inUse.wake)
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Run works until ctx ends.
func (l *Link) Run(ctx context.Context) {
	var labelling sync.WaitGroup
	labelling.Go(func() { l.inUse.run(ctx) })
	l.keepInStep(ctx)
	labelling.Wait()
	if err := l.leave(ctx); err != nil {
		klog.FromContext(ctx).Error(err, "The GPUNode stays; delete it if the plugin does not come back")
	}
}

func (l *Link) keepInStep(ctx context.Context) {
	fresh := wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 0.2, Steps: 10, Cap: recheck}
	backoff := fresh
	for {
		var again <-chan time.Time
		switch installed, err := l.sync(ctx); {
		case err != nil:
			if !apierrors.IsConflict(err) && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot keep the GPUNode up to date")
			}
			again = time.After(backoff.Step())
		case !installed:
			again = time.After(recheckAPI)
		case l.Waiting():
			again, backoff = time.After(recheck), fresh
		case l.policies.unplanned:
			again, backoff = time.After(recheckAPI), fresh
		default:
			backoff = fresh
		}
		select {
		case <-ctx.Done():
			return
		case <-l.wake:
		case <-again:
		}
	}
}

// sync reports false if the cluster lacks Kerf's CRDs, and so has no policies.
func (l *Link) sync(runCtx context.Context) (installed bool, err error) {
	ctx, cancel := context.WithTimeout(runCtx, requestTimeout)
	defer cancel()
	if !l.watching {
		if _, err := l.hasPolicies(ctx); apierrors.IsNotFound(err) {
			return false, l.admitUnplanned(ctx, nil)
		} else if err != nil {
			return false, err
		}
		l.watching = true
		go l.watch(runCtx)
	}
	object := l.watched.Load()
	if object == nil {
		if object, err = l.getOrCreate(ctx); err != nil {
			return true, err
		}
	}
	if err := l.admitUnplanned(ctx, object.Spec.GPUs); err != nil {
		return true, err
	}
	return true, l.writeStatus(ctx, object)
}

func (l *Link) watch(ctx context.Context) {
	seen := func(object any) {
		node := object.(*v1alpha1.GPUNode)
		if old := l.watched.Swap(node); old == nil || old.Generation != node.Generation || old.UID != node.UID {
			l.plan.setSpec(node.Spec)
			l.changed()
		}
		l.kick()
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(l.api, gpuNodes, "", fields.OneTermEqualSelector("metadata.name", l.node)),
		ObjectType:    &v1alpha1.GPUNode{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    seen,
			UpdateFunc: func(_, object any) { seen(object) },
			DeleteFunc: func(any) {
				l.watched.Store(nil)
				l.kick()
			},
		},
	})
	informer.RunWithContext(ctx)
}

func (l *Link) getOrCreate(ctx context.Context) (*v1alpha1.GPUNode, error) {
	object := &v1alpha1.GPUNode{}
	err := l.api.Get().Resource(gpuNodes).Name(l.node).Do(ctx).Into(object)
	if !apierrors.IsNotFound(err) {
		return object, err
	}
	node, err := l.nodes.Get(ctx, l.node, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	object = &v1alpha1.GPUNode{ObjectMeta: metav1.ObjectMeta{
		Name:            l.node,
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
	}}
	return object, l.api.Post().Resource(gpuNodes).Body(object).Do(ctx).Into(object)
}

// writeStatus writes only if the object differs, so a restart writes nothing.
func (l *Link) writeStatus(ctx context.Context, object *v1alpha1.GPUNode) error {
	reported := l.status.Load()
	if reported == nil {
		return nil
	}
	status := l.policies.shownIn(*reported)
	conditions := status.Conditions
	status.Conditions = slices.Clone(object.Status.Conditions)
	for _, condition := range conditions {
		meta.SetStatusCondition(&status.Conditions, condition)
	}
	if equality.Semantic.DeepEqual(status, object.Status) {
		return nil
	}
	// The server takes only the status, so the spec need not travel.
	update := &v1alpha1.GPUNode{ObjectMeta: object.ObjectMeta, Status: status}
	update.ManagedFields = nil
	return l.api.Put().Resource(gpuNodes).Name(l.node).SubResource("status").Body(update).Do(ctx).Error()
}
