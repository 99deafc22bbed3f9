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

const stageKey fwk.StateKey = "Kerf/stage"

// DynamicResources is upstream's plugin, whose allocator sees slices as they were published.
type DynamicResources struct {
	*dynamicresources.DynamicResources
	stager *stager
}

// NewDynamicResources starts upstream's plugin on a handle whose slices went through the table.
func (t *Table) NewDynamicResources(ctx context.Context, args *config.DynamicResourcesArgs, handle fwk.Handle, features feature.Features) (*DynamicResources, error) {
	s := &stager{SharedDRAManager: handle.SharedDRAManager(), driver: t.driver}
	upstream, err := dynamicresources.New(ctx, args, stagedHandle{Handle: handle, stager: s}, features)
	if err != nil {
		return nil, err
	}
	return &DynamicResources{DynamicResources: upstream.(*dynamicresources.DynamicResources), stager: s}, nil
}

// PreFilter notes which slices upstream has given its allocator.
func (d *DynamicResources) PreFilter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	d.stager.takeListed()
	result, status := d.DynamicResources.PreFilter(ctx, state, pod, nodes)
	if listed := d.stager.takeListed(); listed != nil {
		state.Write(stageKey, listed)
	} else {
		state.Delete(stageKey)
	}
	return result, status
}

// Filter is the only place where upstream runs its allocator.
func (d *DynamicResources) Filter(ctx context.Context, state fwk.CycleState, pod *corev1.Pod, node fwk.NodeInfo) *fwk.Status {
	if listed, err := state.Read(stageKey); err == nil {
		done := listed.(*stage).reveal(node.Node().Name)
		defer done()
	}
	return d.DynamicResources.Filter(ctx, state, pod, node)
}

type stagedHandle struct {
	fwk.Handle
	stager *stager
}

func (h stagedHandle) SharedDRAManager() fwk.SharedDRAManager { return h.stager }

// stager lists stand-ins for the slices.
type stager struct {
	fwk.SharedDRAManager
	driver string

	mutex sync.Mutex
	// cluster is kept from pod to pod, through the views of one node that come between.
	cluster, listed *stage
}

func (s *stager) ResourceSlices() fwk.ResourceSliceLister { return s }

func (s *stager) ListWithDeviceTaintRules() ([]*resourceapi.ResourceSlice, error) {
	cached, err := s.SharedDRAManager.ResourceSlices().ListWithDeviceTaintRules()
	if err != nil {
		return nil, err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.listed = s.cluster; !s.listed.standsFor(cached) {
		if s.listed = newStage(s.driver, cached); len(s.listed.nodes) > 1 {
			s.cluster = s.listed
		}
	}
	return s.listed.shown, nil
}

func (s *stager) takeListed() (listed *stage) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	listed, s.listed = s.listed, nil
	return listed
}
