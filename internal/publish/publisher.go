package publish

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/resourceslice"
)

// restoreDelay is how soon slices come back after a restarting kubelet has
// deleted them. Upstream's default would leave the node empty for 30 s.
const restoreDelay = 2 * time.Second

// Publisher keeps one node's pool on the API server.
type Publisher struct {
	Client       kubernetes.Interface
	Driver, Node string
	// Failed hears of each write that the server refused. The write is retried.
	Failed func(error)

	controller *resourceslice.Controller

	mu      sync.Mutex
	pool    resourceslice.Pool
	live    cache.Store
	failure error
}

// Publish sets the pool. The first call starts the work, which lasts until ctx
// ends. It is for one goroutine.
func (p *Publisher) Publish(ctx context.Context, pool resourceslice.Pool) (err error) {
	if p.controller != nil && equality.Semantic.DeepEqual(pool, p.pool) {
		return nil
	}
	p.mu.Lock()
	p.pool, p.failure = pool, nil
	p.mu.Unlock()
	resources := &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{p.Node: pool}}
	if p.controller != nil {
		p.controller.Update(resources)
		return nil
	}
	if err := p.watch(ctx); err != nil {
		return err
	}
	p.controller, err = resourceslice.StartController(ctx, resourceslice.Options{
		DriverName: p.Driver,
		KubeClient: p.Client,
		Owner:      &resourceslice.Owner{APIVersion: "v1", Kind: "Node", Name: p.Node},
		Resources:  resources,
		SyncDelay:  new(restoreDelay),
		ErrorHandler: func(_ context.Context, err error, _ string) {
			p.setFailure(err)
			p.Failed(err)
		},
	})
	return err
}

// watch follows the node's slices, because publishing is not acknowledged.
func (p *Publisher) watch(ctx context.Context) error {
	informer := resourceinformers.NewFilteredResourceSliceInformer(p.Client, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.Set{
			resourceapi.ResourceSliceSelectorDriver:   p.Driver,
			resourceapi.ResourceSliceSelectorNodeName: p.Node,
		}.String()
	})
	err := informer.SetTransform(func(object any) (any, error) {
		if slice, ok := object.(*resourceapi.ResourceSlice); ok {
			slice.ManagedFields, slice.Spec = nil, resourceapi.ResourceSliceSpec{Pool: slice.Spec.Pool}
		}
		return object, nil
	})
	if err != nil {
		return err
	}
	_, err = informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { p.setFailure(nil) },
		UpdateFunc: func(_, _ any) { p.setFailure(nil) },
	})
	p.mu.Lock()
	p.live = informer.GetStore()
	p.mu.Unlock()
	go informer.RunWithContext(ctx)
	return err
}

func (p *Publisher) setFailure(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.failure = err
}

// Complete returns nil if the scheduler can see the whole pool.
func (p *Publisher) Complete() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.live == nil {
		return errors.New("nothing has been published yet")
	}
	if p.failure != nil {
		return fmt.Errorf("the ResourceSlices cannot be written: %w", p.failure)
	}
	perGeneration := map[int64]int{}
	newest := int64(0)
	for _, object := range p.live.List() {
		pool := object.(*resourceapi.ResourceSlice).Spec.Pool
		newest = max(newest, pool.Generation)
		if pool.ResourceSliceCount == int64(len(p.pool.Slices)) {
			perGeneration[pool.Generation]++
		}
	}
	if have := perGeneration[newest]; have != len(p.pool.Slices) {
		return fmt.Errorf("%d of %d ResourceSlices are published", have, len(p.pool.Slices))
	}
	return nil
}
