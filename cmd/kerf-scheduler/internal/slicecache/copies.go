package slicecache

import (
	"slices"
	"sync"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	fwk "k8s.io/kube-scheduler/framework"
)

// sliceCopies are shallow copies of the cached slices, for upstream's allocator. It takes all
// slices at once, but reads only the devices of the node that it is asked about. So a node's
// copies have the real UUIDs only while that node is being filtered.
type sliceCopies struct {
	cached sets.Set[*resourceapi.ResourceSlice]
	copies []*resourceapi.ResourceSlice
	nodes  map[string]*nodeCopies
}

type nodeCopies struct {
	mutex          sync.Mutex
	readers        int
	cached, copies []*resourceapi.ResourceSlice
}

func newSliceCopies(driver string, cached []*resourceapi.ResourceSlice) *sliceCopies {
	s := &sliceCopies{cached: make(sets.Set[*resourceapi.ResourceSlice], len(cached)), copies: slices.Clone(cached), nodes: map[string]*nodeCopies{}}
	for i, slice := range cached {
		s.cached.Insert(slice)
		node := nodeOf(slice)
		if node == "" || slice.Spec.Driver != driver {
			continue
		}
		if s.nodes[node] == nil {
			s.nodes[node] = &nodeCopies{}
		}
		n := s.nodes[node]
		s.copies[i] = new(*slice)
		n.cached, n.copies = append(n.cached, slice), append(n.copies, s.copies[i])
	}
	return s
}

// Clone implements fwk.StateData.
func (s *sliceCopies) Clone() fwk.StateData { return s }

func (s *sliceCopies) madeFrom(cached []*resourceapi.ResourceSlice) bool {
	return s != nil && len(cached) == len(s.cached) && s.cached.HasAll(cached...)
}

// restore puts the real UUIDs into a node's copies until done is called.
func (s *sliceCopies) restore(node string) (done func()) {
	n := s.nodes[node]
	if n == nil {
		return func() {}
	}
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.readers++; n.readers == 1 {
		for i, slice := range n.cached {
			n.copies[i].Spec.Devices = publishedDevices(slice)
		}
	}
	return n.release
}

func (n *nodeCopies) release() {
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.readers--; n.readers == 0 {
		for i, slice := range n.cached {
			n.copies[i].Spec.Devices = slice.Spec.Devices
		}
	}
}
