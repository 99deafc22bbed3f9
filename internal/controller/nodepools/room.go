package nodepools

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// opening is a node that the scheduler may not have tried yet: one that has only just come, or is
// empty. For a gang, which it refuses though some members fit, so is any node with a free GPU.
type opening struct {
	*node
	pool   int
	object *corev1.Node
	state  *placement.Node
}

// reading is what the API server said of an opening. Its slices are in the fleet.
type reading struct {
	object    corev1.Node
	requested placement.Resources
	at        time.Time
	// version and claims are the caches' at that time.
	version string
	claims  int
}

// readOpenings reads them in the pools that some pod, or some gang, could use. The caller must call forgetReadings.
func (s *planning) readOpenings(ctx context.Context, forPods, forGangs sets.Set[int]) error {
	allocated, seen := fleet.NewAllocated(), sets.New[*node]()
	rules := sync.OnceValues(func() ([]resourceapi.DeviceTaintRuleSpec, error) { return s.readTaintRules(ctx) })
	for i, p := range s.usable {
		empties := 0
		for _, n := range slices.Backward(p.nodes) {
			fresh := s.isFresh(n)
			// The scheduler refuses a lone pod on all empty nodes for one reason, which a few of them show.
			if !n.offers || seen.Has(n) || !forGangs.Has(i) && (!forPods.Has(i) || !fresh && (n.holdsClaims || empties >= len(p.zones)+1)) {
				continue
			}
			held := s.heldOn(ctx, n)
			if !fresh && len(held) >= len(n.gpus) {
				continue
			}
			read, err := s.readOpening(ctx, n, rules)
			if err != nil {
				return err
			}
			if read == nil {
				continue
			}
			if !fresh {
				empties++
			}
			if forGangs.Has(i) {
				s.lasting.Insert(n.Name)
			}
			seen.Insert(n)
			fleet.Allocate(allocated, held...)
			s.openings = append(s.openings, opening{node: n, pool: i, object: &read.object})
		}
	}
	s.fleet.SetAllocated(allocated)
	for i, o := range s.openings {
		total := fleet.ResourcesOf(o.object.Status.Allocatable)
		s.openings[i].state = s.fleet.Machine(o.Name).Node(total, total.Minus(s.readings[o.Name].requested))
	}
	return nil
}

func (s *round) isFresh(n *node) bool { return s.at.Sub(n.offersSince) < settleTime }

func (s *round) heldOn(ctx context.Context, n *node) (held []resourceapi.DeviceRequestAllocationResult) {
	for _, reference := range n.claims {
		var claim resourceapi.ResourceClaim
		if s.client.Get(ctx, client.ObjectKey{Namespace: reference.Namespace, Name: reference.Name}, &claim, client.UnsafeDisableDeepCopy) == nil {
			held = append(held, fleet.Held(&claim)...)
		}
	}
	return held
}

// readOpening returns nil for a node that is leaving. A gang may wait for hours beside hundreds, so a reading lasts a while.
func (s *round) readOpening(ctx context.Context, n *node, rules func() ([]resourceapi.DeviceTaintRuleSpec, error)) (*reading, error) {
	if last := s.readings[n.Name]; last != nil && !s.isFresh(n) && last.version == n.ResourceVersion && last.claims == len(n.claims) && s.at.Sub(last.at) < rereadTime {
		return last, nil
	}
	read, err := s.readNode(ctx, n.Name)
	if read == nil || read.isLeaving() {
		return nil, err
	}
	taints, err := rules()
	if err != nil {
		return nil, err
	}
	var pool []*resourceapi.ResourceSlice
	for i := range read.slices {
		fleet.ApplyTaintRules(&read.slices[i], taints)
		pool = append(pool, &read.slices[i])
	}
	s.fleet.SetPool(n.Name, pool)
	requested := read.requestsOf(func(pod *corev1.Pod) bool {
		return pod.Namespace != s.Namespace || pod.Labels[v1alpha1.NodePoolLabel] == ""
	})
	s.readings[n.Name] = &reading{object: read.Node, requested: fleet.ResourcesOf(requested), at: s.at, version: n.ResourceVersion, claims: len(n.claims)}
	return s.readings[n.Name], nil
}

func (s *round) readTaintRules(ctx context.Context) (rules []resourceapi.DeviceTaintRuleSpec, _ error) {
	var list resourceapi.DeviceTaintRuleList
	if err := s.server.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) {
		return nil, err
	}
	for _, rule := range list.Items {
		rules = append(rules, rule.Spec)
	}
	return rules, nil
}

func (s *round) forgetReadings(lasting sets.Set[string]) {
	for name := range s.readings {
		if !lasting.Has(name) {
			s.fleet.SetPool(name, nil)
			delete(s.readings, name)
		}
	}
	s.fleet.SetAllocated(fleet.NewAllocated())
}

// barFromEmptyNodes notes each empty node that a pod should have taken by now. Something that is not
// modelled here keeps it off, or the node is faulty, and would do the same on the next one.
// One that a gang counts on proves nothing, as the scheduler may be keeping it for that.
func (s *planning) barFromEmptyNodes(p *pod, sh *shape) {
	for _, o := range s.openings {
		in := s.usable[o.pool]
		since, empty := s.emptySince[o.Name]
		barred, _ := p.bars.barred(in, s.at)
		if zone := in.zoneOf(o.node); !empty || s.awaited.Has(o.Name) || min(s.at.Sub(since), s.at.Sub(p.firstSeen)) < settleTime || sh.fits[o.pool].zones&^barred&zone == 0 {
			continue
		}
		r, _ := placement.FirstOn(o.state, sh.requests, s.mix)
		if r != nil && p.refusalBy(o.object) == "" || r == nil && s.isYoung(o) {
			p.bars = p.bars.with(in, o.node, s.at)
		}
	}
}

// isYoung says that the node may still be losing the taints that it started with.
func (s *planning) isYoung(o opening) bool {
	return s.at.Sub(o.CreationTimestamp.Time) < s.usable[o.pool].launchTimeout()
}

// asComing counts on an opening, unless it is old and has taints or faults that the pool's next node would not.
func (s *planning) asComing(o opening) (grow.Node, bool) {
	in := s.usable[o.pool]
	coming := grow.Node{Pool: o.pool, Zones: in.zoneOf(o.node), State: o.state}
	return coming, s.isYoung(o) || len(lastingTaints(o.object.Spec.Taints)) <= len(in.inZone[0].Spec.Taints) && !slices.ContainsFunc(o.object.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeUnreachable || t.Key == corev1.TaintNodeNotReady
	})
}
