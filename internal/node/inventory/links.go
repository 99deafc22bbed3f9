package inventory

import (
	"context"
	"maps"
	"slices"
	"sync"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
)

// linker follows the node's NVLinks. The zero value is ready.
type linker struct {
	// asking guards the rest, and keeps calls to a hung GPU from piling up.
	asking sync.Mutex
	wiring *nvidia.Wiring
	saved  []nvidia.Link
	groups map[string]string
	domain gpu.Domain
}

// link starts a look for NVLinks that were hidden so far, unless one is under way.
func (s *scanner) link(ctx context.Context, answered *sync.WaitGroup) {
	l, store := &s.linker, s.config.Journal.Links
	if !l.asking.TryLock() {
		return
	}
	if l.wiring == nil {
		l.saved = store.AtStart(s.bootID)
		l.wiring = nvidia.NewWiring(l.saved)
	}
	answered.Add(1)
	s.calls.Go(func() {
		defer answered.Done()
		defer l.asking.Unlock()
		if groups := s.driver.NVLinkGroups(l.wiring); !maps.Equal(groups, l.groups) {
			l.groups = groups
			s.update(func() { s.links = groups })
		}
		if domain := l.wiring.Domain(); !domain.Equal(l.domain) {
			l.domain = domain
			s.update(func() { s.domain = domain })
		}
		links := l.wiring.Links()
		if slices.Equal(links, l.saved) {
			return
		}
		if err := store.Save(s.bootID, links); err != nil {
			klog.FromContext(ctx).Error(err, "The NVLink groups of GPUs with MIG on would not survive a restart")
			return
		}
		l.saved = links
	})
}
