package consolidation

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const (
	mostWarnings = 10
	// selectorTime is what one namespace's new selectors may take of a round.
	selectorTime = 2 * time.Second
)

// cluster is the cluster as one round has read it.
type cluster struct {
	*Mover
	limits
	rules
	now      time.Time
	claims   claims
	classes  fleet.Classes
	extended fleet.ExtendedClasses
	// nodes are those whose GPUs placement can judge.
	nodes map[string]*node
	// holders are the bound pods that hold devices, and pending those that wait for some.
	holders []*pod
	pending []*pod
	// owners are the controllers that have a pod, and unready those with one that is not ready.
	owners, unready sets.Set[types.UID]
	// coldStarts replaces Mover.observed after the round, which drops the pods that are gone.
	coldStarts map[types.UID]time.Duration
	// spent is the time that each namespace's selectors have taken.
	spent map[string]time.Duration

	snapshot  consolidate.Snapshot
	movable   map[string]*pod
	unmovable map[reason]*v1alpha1.UnmovablePods
	warnings  []string
}

type node struct {
	consolidate.Node
	// object has only what selectors and tolerations look at.
	object      *corev1.Node
	total, free placement.Resources
	freeSlots   int64
	protected   bool
}

func (m *Mover) readCluster(ctx context.Context, past history) (*cluster, error) {
	maps.DeleteFunc(m.refused, func(pod types.UID, _ refusal) bool { return !m.isRefused(pod) })
	s := &cluster{
		Mover: m, now: time.Now(), claims: claims{}, classes: fleet.Classes{},
		nodes: map[string]*node{}, movable: map[string]*pod{}, unmovable: map[reason]*v1alpha1.UnmovablePods{},
		owners: sets.New[types.UID](), unready: sets.New[types.UID](), coldStarts: map[types.UID]time.Duration{}, spent: map[string]time.Duration{},
	}
	s.limits = past.limits(m.Options, s.now)
	for _, read := range []func(context.Context) error{m.pools.refresh, s.readClasses, s.readNodes, s.readRules, s.readClaims, s.readPods} {
		if err := read(ctx); err != nil {
			return nil, err
		}
	}
	m.observed = s.coldStarts
	s.assemble()
	return s, nil
}

func (s *cluster) readNodes(ctx context.Context) error {
	return paging.Each(ctx, s.api, &corev1.NodeList{}, func(object *corev1.Node) error {
		if len(s.pools.Machine(object.Name).GPUs()) == 0 {
			return nil
		}
		price, err := priceOf(object)
		s.warn("node "+object.Name, err)
		total, protected := fleet.ResourcesOf(object.Status.Allocatable), nodeIsProtected(object)
		s.nodes[object.Name] = &node{
			Node:   consolidate.Node{Name: object.Name, Price: price, Pinned: protected, Closed: isClosed(object)},
			object: &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: object.Name, Labels: object.Labels}, Spec: corev1.NodeSpec{Taints: object.Spec.Taints}},
			total:  total, free: total, freeSlots: object.Status.Allocatable.Pods().Value(), protected: protected,
		}
		return nil
	})
}

// optionsOf has a request for each combination of firstAvailable entries. It fails once the namespace's CEL selectors have used up selectorTime.
// The fleet keeps their results, so the next round gets further.
func (s *cluster) optionsOf(namespace string, wanted []resourceapi.DeviceClaim) ([]*placement.Request, error) {
	start := time.Now()
	s.pools.GiveUp = func() bool { return s.spent[namespace]+time.Since(start) > selectorTime }
	defer func() { s.pools.GiveUp, s.spent[namespace] = nil, s.spent[namespace]+time.Since(start) }()
	options, err := s.pools.Options(wanted, s.classes)
	if err != nil {
		return nil, err
	}
	if options.Provisional() {
		return nil, fleet.Constraint
	}
	return options.Requests, nil
}

// isClosed does not rely on the taints of a node that is down, which a pod may tolerate.
func isClosed(object *corev1.Node) bool {
	return object.Spec.Unschedulable || object.DeletionTimestamp != nil || slices.ContainsFunc(object.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	})
}

// firstColdStart keeps a later lapse of readiness from counting as start-up.
func (s *cluster) firstColdStart(pod types.UID, now time.Duration) time.Duration {
	if first, seen := s.observed[pod]; seen {
		now = first
	}
	s.coldStarts[pod] = now
	return now
}

func (s *cluster) warn(subject string, err error) {
	if err != nil && len(s.warnings) < mostWarnings {
		s.warnings = append(s.warnings, fmt.Sprintf("%s: %.400v", subject, err))
	}
}

// assemble makes the snapshot, in an order that a restart does not change.
func (s *cluster) assemble() {
	var requests []*placement.Request
	for _, p := range s.holders {
		// A StatefulSet replaces no pod while an earlier one is not ready.
		p.stays = cmp.Or(p.stays, because(s.matchesAntiAffinity(p), podAffinity), because(p.ordered && s.unready.Has(p.owner), notRecreated))
		if p.Movable = p.stays == ""; p.Movable {
			s.movable[p.ID] = p
		} else {
			s.countUnmovable(p)
		}
		if n := s.nodes[p.node]; n != nil {
			n.Pods, requests = append(n.Pods, p.Pod), append(requests, p.asked)
		}
	}
	slices.SortStableFunc(s.pending, servedFirst)
	for _, p := range s.pending {
		s.snapshot.Pending = append(s.snapshot.Pending, consolidate.Pending{ID: p.ID, Request: p.Request, RunsOn: p.RunsOn, NoOpening: p.noOpening || s.matchesAntiAffinity(p)})
	}
	var states []*placement.Node
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		n := s.nodes[name]
		n.State = s.pools.Machine(name).Node(n.total, placement.Resources{MilliCPU: max(0, n.free.MilliCPU), Memory: max(0, n.free.Memory)})
		n.Closed = n.Closed || n.freeSlots < int64(s.MovesPerStep)
		s.snapshot.Nodes, states = append(s.snapshot.Nodes, n.Node), append(states, n.State)
	}
	// The scheduler's history of requests is not known here, so the running pods take its place.
	var seen placement.History
	for _, r := range requests {
		if len(r.Needs) > 0 && !fleet.Pinned(r) {
			seen.Observe(r, states)
		}
	}
	s.snapshot.Mix, s.snapshot.Budgets = seen.Mix(), s.allowed
	s.snapshot.MovesLeft, s.snapshot.MovesPerStep = s.movesLeft, s.MovesPerStep
}

func (s *cluster) countUnmovable(p *pod) {
	const mostExamples = 3
	if s.unmovable[p.stays] == nil {
		s.unmovable[p.stays] = &v1alpha1.UnmovablePods{Reason: string(p.stays)}
	}
	tally := s.unmovable[p.stays]
	if tally.Count++; tally.Count <= mostExamples {
		tally.Examples = append(tally.Examples, p.ID)
	}
}
