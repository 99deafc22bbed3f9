// Package snapshot lists a cluster's ResourceSlices, ResourceClaims and DeviceClasses
// once, for the commands of kerf, and holds them in little memory.
package snapshot

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
)

// Objects are a snapshot's objects other than slices.
type Objects struct {
	Claims  []*resourceapi.ResourceClaim
	Classes fleet.Classes
	Rules   []resourceapi.DeviceTaintRuleSpec
}

// Snapshot keeps the slices encoded, in about a tenth of the memory that a large
// cluster's would take as objects.
type Snapshot struct {
	Objects
	Driver string
	// Allocated is what the claims hold, of every driver.
	Allocated *structured.AllocatedState

	// encoded is by node. Slices that belong to no one node are under "".
	encoded map[string][]encodedSlice
	holders map[string][]Holder
}

// Holder is a claim with one of the driver's devices that it holds.
type Holder struct {
	Claim *resourceapi.ResourceClaim
	resourceapi.DeviceRequestAllocationResult
}

// PodNames lists the pods for which a claim is reserved. It is never nil, as it goes into JSON.
func PodNames(claim *resourceapi.ResourceClaim) []string {
	names := []string{}
	for _, consumer := range claim.Status.ReservedFor {
		if podstate.IsPod(consumer) {
			names = append(names, consumer.Name)
		}
	}
	return names
}

// New makes a snapshot of objects that are at hand.
func New(driver string, all []*resourceapi.ResourceSlice, objects Objects) (*Snapshot, error) {
	encoded := make([]encodedSlice, len(all))
	for i, slice := range all {
		var err error
		if encoded[i], err = slice.Marshal(); err != nil {
			return nil, err
		}
	}
	return assemble(driver, encoded, objects), nil
}

func assemble(driver string, encoded []encodedSlice, objects Objects) *Snapshot {
	s := &Snapshot{Objects: objects, Driver: driver, Allocated: fleet.NewAllocated(), encoded: map[string][]encodedSlice{}, holders: map[string][]Holder{}}
	for _, slice := range encoded {
		s.encoded[slice.node()] = append(s.encoded[slice.node()], slice)
	}
	slices.SortFunc(s.Claims, func(a, b *resourceapi.ResourceClaim) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	for _, claim := range s.Claims {
		for _, result := range fleet.Held(claim) {
			fleet.Allocate(s.Allocated, result)
			if result.Driver == driver {
				s.holders[result.Pool] = append(s.holders[result.Pool], Holder{claim, result})
			}
		}
	}
	return s
}

// Nodes names, in order, those that have slices of the driver's.
func (s *Snapshot) Nodes() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.encoded)), func(node string) bool {
		return node == "" || !slices.ContainsFunc(s.encoded[node], func(p encodedSlice) bool { return p.driver() == s.Driver })
	})
}

// KeepNodes forgets the slices of all nodes but those that keep chooses.
func (s *Snapshot) KeepNodes(keep func(node string) bool) {
	maps.DeleteFunc(s.encoded, func(node string, _ []encodedSlice) bool { return node != "" && !keep(node) })
}

// Holders lists who holds the driver's devices on a node, in the order of the claims.
func (s *Snapshot) Holders(node string) []Holder { return s.holders[node] }

// Slices decodes a node's slices, of every driver and with the rules' taints.
// For "" they are those that belong to no one node. It may be called concurrently.
func (s *Snapshot) Slices(node string) ([]*resourceapi.ResourceSlice, error) {
	decoded := make([]*resourceapi.ResourceSlice, len(s.encoded[node]))
	for i, encoded := range s.encoded[node] {
		decoded[i] = &resourceapi.ResourceSlice{}
		if err := decoded[i].Unmarshal(encoded); err != nil {
			return nil, err
		}
		fleet.ApplyTaintRules(decoded[i], s.Rules)
	}
	return decoded, nil
}

// EachNode hands visit the Slices of each of the Nodes, one at a time and in no
// order, while it decodes others.
func (s *Snapshot) EachNode(ctx context.Context, visit func(node string, slices []*resourceapi.ResourceSlice)) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	var turn sync.Mutex
	for _, node := range s.Nodes() {
		group.Go(func() error {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			decoded, err := s.Slices(node)
			if err != nil {
				return err
			}
			turn.Lock()
			defer turn.Unlock()
			visit(node, decoded)
			return nil
		})
	}
	return group.Wait()
}

// Fleet reads the driver's GPUs. That decodes every slice, so keep the result.
func (s *Snapshot) Fleet(ctx context.Context) (*fleet.Fleet, error) {
	f := fleet.New(s.Driver, fleet.StoredFeatures)
	f.SetAllocated(s.Allocated)
	return f, s.EachNode(ctx, func(node string, slices []*resourceapi.ResourceSlice) { f.SetPool(node, slices) })
}
