package slicecache

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/dynamicresources"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/feature"
)

const copiesKey fwk.StateKey = "Kerf/slices"

// DynamicResources is upstream's plugin, whose allocator sees slices as they were published.
type DynamicResources struct {
	*dynamicresources.DynamicResources
	copyLister *copyLister
}

// NewDynamicResources starts upstream's plugin on a handle whose slices went through
// Transform.
func (d *Deduplicator) NewDynamicResources(ctx context.Context, args *config.DynamicResourcesArgs, handle fwk.Handle, features feature.Features) (*DynamicResources, error) {
	s := &copyLister{SharedDRAManager: handle.SharedDRAManager(), driver: d.driver}
	upstream, err := dynamicresources.New(ctx, args, copyHandle{Handle: handle, copyLister: s}, features)
	if err != nil {
		return nil, err
	}
	return &DynamicResources{DynamicResources: upstream.(*dynamicresources.DynamicResources), copyLister: s}, nil
}

// PreFilter notes which slices upstream has given its allocator.
func (d *DynamicResources) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	d.copyLister.takeListed()
	result, status := d.DynamicResources.PreFilter(ctx, state, pod, nodes)
	if listed := d.copyLister.takeListed(); listed != nil {
		state.Write(copiesKey, listed)
	} else {
		state.Delete(copiesKey)
	}
	return result, status
}

// Filter is the only place where upstream runs its allocator.
func (d *DynamicResources) Filter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if listed, err := state.Read(copiesKey); err == nil {
		done := listed.(*sliceCopies).restore(node.Node().Name)
		defer done()
	}
	return d.DynamicResources.Filter(ctx, state, pod, node)
}

type copyHandle struct {
	fwk.Handle
	copyLister *copyLister
}

func (h copyHandle) SharedDRAManager() fwk.SharedDRAManager { return h.copyLister }

// copyLister lists sliceCopies in place of the cached slices.
type copyLister struct {
	fwk.SharedDRAManager
	driver string

	mutex sync.Mutex
	// cluster is the last list of several nodes, which the next pod can reuse. listed is the last
	// list of any kind: Reserve asks for a single node's.
	cluster, listed *sliceCopies
}

func (s *copyLister) ResourceSlices() fwk.ResourceSliceLister { return s }

func (s *copyLister) ListWithDeviceTaintRules() ([]*resourceapi.ResourceSlice, error) {
	cached, err := s.SharedDRAManager.ResourceSlices().ListWithDeviceTaintRules()
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.listed = s.cluster; !s.listed.madeFrom(cached) {
		if s.listed = newSliceCopies(s.driver, cached); len(s.listed.nodes) > 1 {
			s.cluster = s.listed
		}
	}
	return s.listed.copies, nil
}

func (s *copyLister) takeListed() (listed *sliceCopies) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	listed, s.listed = s.listed, nil
	return listed
}
