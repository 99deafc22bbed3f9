package slicecache

import (
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	fwk "k8s.io/kube-scheduler/framework"
)

// stage stands in for a list of cached slices. Upstream's allocator is given all
// of them at once, but reads the devices of only the node that it is asked
// about. So a node's stand-ins are whole while it is filtered, and no longer.
type stage struct {
	cached map[*resourceapi.ResourceSlice]struct{}
	shown  []*resourceapi.ResourceSlice
	nodes  map[string]*standIns
}

type standIns struct {
	mutex         sync.Mutex
	readers       int
	cached, shown []*resourceapi.ResourceSlice
}

func newStage(driver string, cached []*resourceapi.ResourceSlice) *stage {
	s := &stage{cached: make(map[*resourceapi.ResourceSlice]struct{}, len(cached)), shown: slices.Clone(cached), nodes: map[string]*standIns{}}
	for i, slice := range cached {
		s.cached[slice] = struct{}{}
		node := nodeOf(slice)
		if node == "" || slice.Spec.Driver != driver {
			continue
		}
		if s.nodes[node] == nil {
			s.nodes[node] = &standIns{}
		}
		n := s.nodes[node]
		s.shown[i] = new(*slice)
		n.cached, n.shown = append(n.cached, slice), append(n.shown, s.shown[i])
	}
	return s
}

// Clone implements fwk.StateData.
func (s *stage) Clone() fwk.StateData { return s }

func (s *stage) standsFor(cached []*resourceapi.ResourceSlice) bool {
	return s != nil && len(cached) == len(s.cached) && !slices.ContainsFunc(cached, func(slice *resourceapi.ResourceSlice) bool {
		_, known := s.cached[slice]
		return !known
	})
}

// reveal makes a node's slices whole until done is called.
func (s *stage) reveal(node string) (done func()) {
	n := s.nodes[node]
	if n == nil {
		return func() {}
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.readers++; n.readers == 1 {
		for i, slice := range n.cached {
			n.shown[i].Spec.Devices = wholeDevices(slice)
		}
	}
	return n.leave
}

func (n *standIns) leave() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.readers--; n.readers == 0 {
		for i, slice := range n.cached {
			n.shown[i].Spec.Devices = slice.Spec.Devices
		}
	}
}
