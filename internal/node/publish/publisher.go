// Package publish keeps a node's ResourceSlices on the API server for kerf-plugin.
package publish

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	resourceinformers "k8s.io/client-go/informers/resource/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/dynamic-resource-allocation/resourceslice"

	"github.com/kerf-gpu/kerf/internal/fleet/poolstate"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
)

// restoreDelay is how soon slices come back after a restarting kubelet has
// deleted them. Upstream's default would leave the node empty for 30 s.
const restoreDelay = 2 * time.Second

// PublisherConfig is what a Publisher needs.
type PublisherConfig struct {
	Client       kubernetes.Interface
	Driver, Node string
	// Failed hears of each write that the server refused. The write is retried.
	Failed func(error)
	// Changed is called when Complete may answer differently, or Set is due again.
	Changed func()
}

// Publisher keeps one node's pool on the API server.
type Publisher struct {
	config   PublisherConfig
	informer cache.SharedIndexInformer
	pools    chan ownedPool

	// memory and offered belong to the caller of Set.
	memory  supply.Memory
	offered string

	mu      sync.Mutex
	owner   types.UID
	slices  int
	failure error
}

type ownedPool struct {
	resourceslice.Pool
	owner types.UID
}

// NewPublisher returns a publisher that writes nothing until Run, SetOwner and Set.
func NewPublisher(config PublisherConfig) *Publisher {
	informer := resourceinformers.NewFilteredResourceSliceInformer(config.Client, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.Set{
			resourceapi.ResourceSliceSelectorDriver:   config.Driver,
			resourceapi.ResourceSliceSelectorNodeName: config.Node,
		}.String()
	})
	return &Publisher{config: config, informer: informer, pools: make(chan ownedPool, 1)}
}

// SetOwner takes the UID of the Node, which is empty while there is none. A Node
// that registers again has a new one, and slices that name the old are collected.
func (p *Publisher) SetOwner(uid types.UID) {
	p.mu.Lock()
	old := p.owner
	p.owner = uid
	p.mu.Unlock()
	if old != uid {
		p.config.Changed()
	}
}

// Set says what to publish, and does not wait. It is for one goroutine.
func (p *Publisher) Set(offerings []supply.Offering, overlap bool) {
	p.memory.Linger(offerings, time.Now())
	p.mu.Lock()
	owner := p.owner
	p.mu.Unlock()
	// Most calls change nothing, and a pool is costly to build and compare.
	offered := string(owner) + supply.Fingerprint(offerings, overlap)
	if offered == p.offered {
		return
	}
	p.offered = offered
	pool := supply.Pool(offerings, overlap)
	p.mu.Lock()
	p.slices, p.failure = len(pool.Slices), nil
	p.mu.Unlock()
	select {
	case <-p.pools:
	default:
	}
	p.pools <- ownedPool{pool, owner}
}

// Run publishes until ctx ends.
func (p *Publisher) Run(ctx context.Context) (err error) {
	if err := p.watch(ctx); err != nil {
		return err
	}
	// Upstream's controller keeps one owner for life.
	var (
		controller *resourceslice.Controller
		owner      types.UID
	)
	for err == nil {
		select {
		case <-ctx.Done():
			controller.Stop()
			return nil
		case pool := <-p.pools:
			if pool.owner != owner {
				controller.Stop()
				controller, owner = nil, pool.owner
			}
			resources := &resourceslice.DriverResources{Pools: map[string]resourceslice.Pool{p.config.Node: pool.Pool}}
			if controller != nil {
				controller.Update(resources)
			} else if owner != "" {
				controller, err = p.start(ctx, owner, resources)
			}
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (p *Publisher) start(ctx context.Context, owner types.UID, resources *resourceslice.DriverResources) (*resourceslice.Controller, error) {
	return resourceslice.StartController(ctx, resourceslice.Options{
		DriverName: p.config.Driver,
		KubeClient: p.config.Client,
		Owner:      &resourceslice.Owner{APIVersion: "v1", Kind: "Node", Name: p.config.Node, UID: owner},
		Resources:  resources,
		SyncDelay:  new(restoreDelay),
		ErrorHandler: func(_ context.Context, err error, _ string) {
			p.setFailure(err)
			p.config.Failed(err)
		},
	})
}

// watch follows the node's slices, because publishing is not acknowledged.
func (p *Publisher) watch(ctx context.Context) error {
	err := p.informer.SetTransform(func(object any) (any, error) {
		if slice, ok := object.(*resourceapi.ResourceSlice); ok {
			slice.ManagedFields, slice.Spec = nil, resourceapi.ResourceSliceSpec{Pool: slice.Spec.Pool}
		}
		return object, nil
	})
	if err != nil {
		return err
	}
	_, err = p.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(any) { p.setFailure(nil) },
		UpdateFunc: func(_, _ any) { p.setFailure(nil) },
		DeleteFunc: func(any) { p.config.Changed() },
	})
	go p.informer.RunWithContext(ctx)
	return err
}

func (p *Publisher) setFailure(err error) {
	p.mu.Lock()
	p.failure = err
	p.mu.Unlock()
	p.config.Changed()
}

// Complete returns nil if the scheduler can see the whole pool.
func (p *Publisher) Complete() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.owner == "" {
		return fmt.Errorf("the API server has not shown a Node named %s", p.config.Node)
	}
	if p.slices == 0 {
		return errors.New("nothing has been published yet")
	}
	if p.failure != nil {
		return fmt.Errorf("the ResourceSlices cannot be written: %w", p.failure)
	}
	var count poolstate.Count
	for _, object := range p.informer.GetStore().List() {
		count.Add(object.(*resourceapi.ResourceSlice).Spec.Pool)
	}
	if count.Newest.ResourceSliceCount != int64(p.slices) {
		// These are the slices of an earlier call to Publish.
		return fmt.Errorf("0 of %d ResourceSlices are published", p.slices)
	}
	if !count.Complete() {
		return fmt.Errorf("%d of %d ResourceSlices are published", count.Current, p.slices)
	}
	return nil
}
