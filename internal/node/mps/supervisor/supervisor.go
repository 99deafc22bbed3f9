package supervisor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"k8s.io/klog/v2"

	"github.com/kerf-gpu/kerf/internal/node/mps"
)

// supervisor matches keepers to requests. Its lock is never held while a
// daemon starts or stops, so one that hangs holds up only its own claims.
type supervisor struct {
	// ctx is the life of all daemons.
	ctx    context.Context
	config Config

	mu sync.Mutex
	// requests are by claim UID, and keepers by the name of their daemon.
	requests map[string]mps.Request
	keepers  map[string]*keeper
	// retiring maps each keeper that is stopping to the claim that needed it last.
	retiring map[*keeper]string
}

func newSupervisor(ctx context.Context, config Config) *supervisor {
	return &supervisor{ctx: ctx, config: config, requests: map[string]mps.Request{}, keepers: map[string]*keeper{}, retiring: map[*keeper]string{}}
}

// sync returns once a claim's daemons are up, and those that it gave up are gone.
func (s *supervisor) sync(ctx context.Context, uid string) error {
	needed, retiring, err := s.refresh(uid)
	if err != nil {
		return err
	}
	for _, k := range retiring {
		select {
		case <-k.done:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	for _, k := range needed {
		if err := k.await(ctx); err != nil {
			return fmt.Errorf("cannot start the MPS daemon %s: %w", k.name, err)
		}
	}
	return s.sizeSharedMemory()
}

var errStopping = errors.New("kerf-mps is stopping")

// refresh acts on a claim's request as it is on disk now.
func (s *supervisor) refresh(uid string) (needed, retiring []*keeper, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	request, err := s.config.Dir.Read(uid)
	if err != nil {
		return nil, nil, err
	}
	if s.ctx.Err() != nil && len(request.Daemons) > 0 {
		return nil, nil, errStopping
	}
	earlier := s.requests[uid]
	if s.requests[uid] = request; len(request.Daemons) == 0 {
		delete(s.requests, uid)
	}
	for _, daemon := range earlier.Daemons {
		if k, ok := s.keepers[daemon.Name]; ok && !s.requested(daemon.Name) {
			s.retire(k, uid)
		}
	}
	for _, daemon := range request.Daemons {
		needed = append(needed, s.keep(daemon, uid))
	}
	for k, last := range s.retiring {
		if last == uid {
			retiring = append(retiring, k)
		}
	}
	return needed, retiring, nil
}

func (s *supervisor) requested(name string) bool {
	for _, request := range s.requests {
		if slices.ContainsFunc(request.Daemons, func(d mps.Daemon) bool { return d.Name == name }) {
			return true
		}
	}
	return false
}

// keep returns a daemon's keeper. A new one starts once the old one is done.
func (s *supervisor) keep(daemon mps.Daemon, uid string) *keeper {
	old := s.keepers[daemon.Name]
	if _, retiring := s.retiring[old]; old != nil && !retiring {
		if old.daemon.Load().Serves(daemon) {
			old.daemon.Store(&daemon)
			return old
		}
		s.retire(old, uid)
	}
	ctx, stop := context.WithCancel(s.ctx)
	k := newKeeper(daemon, s.config, stop)
	s.keepers[daemon.Name] = k
	go func() {
		if old != nil {
			<-old.done
		}
		k.run(ctx)
		s.forget(k)
	}()
	return k
}

func (s *supervisor) retire(k *keeper, uid string) {
	if _, already := s.retiring[k]; !already {
		s.retiring[k] = uid
		k.stop()
	}
}

// forget keeps the home of a daemon that is still requested, because running
// containers have it mounted and will find the next daemon there.
func (s *supervisor) forget(k *keeper) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.retiring, k)
	if s.keepers[k.name] == k {
		delete(s.keepers, k.name)
		s.removeIfUnused(k.name)
	}
	close(k.done)
}

func (s *supervisor) removeIfUnused(name string) {
	if s.keepers[name] != nil || s.requested(name) {
		return
	}
	if err := removeHome(s.config.Dir.Home(name)); err != nil {
		klog.FromContext(s.ctx).Error(err, "Cannot remove a daemon's directory", "daemon", name)
	}
}

// reread catches up with the changes that no call announced.
func (s *supervisor) reread() {
	onDisk, err := s.config.Dir.Claims()
	s.mu.Lock()
	uids := slices.AppendSeq(onDisk, maps.Keys(s.requests))
	s.mu.Unlock()
	slices.Sort(uids)
	for _, uid := range slices.Compact(uids) {
		_, _, unread := s.refresh(uid)
		err = errors.Join(err, unread)
	}
	if unsized := s.sizeSharedMemory(); unsized != nil {
		klog.FromContext(s.ctx).Error(unsized, "Cannot size the daemons' shared memory")
	}
	// A home may belong to a request that could not be read.
	if err == nil {
		err = s.removeUnusedHomes()
	}
	if err != nil {
		klog.FromContext(s.ctx).Error(err, "Cannot catch up with the requests")
	}
}

func (s *supervisor) removeUnusedHomes() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	homes, err := os.ReadDir(s.config.Dir.Homes())
	for _, home := range homes {
		s.removeIfUnused(home.Name())
	}
	return err
}

// drain waits for the daemons to end, once ctx has.
func (s *supervisor) drain() {
	s.mu.Lock()
	keepers := slices.Collect(maps.Values(s.keepers))
	s.mu.Unlock()
	for _, k := range keepers {
		<-k.done
	}
}
