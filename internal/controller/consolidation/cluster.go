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
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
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
	history  history
	claims   claims
	classes  fleet.Classes
	extended fleet.ExtendedClasses
	// nodes are those whose GPUs placement can judge, and plainNodes all others.
	nodes, plainNodes map[string]*node
	// holders are the bound pods that hold devices, and pending those that wait for some.
	holders []*pod
	pending []*pod
	// groups are by their marker. Those that are planned for together are also in gangs, in the order in which they are served.
	groups map[gangs.Key]*group
	gangs  []*group
	// owners are the controllers that have a pod, and unready those with one that is not ready.
	owners, unready sets.Set[types.UID]
	// coldStarts replaces Mover.observed after the round, which drops the pods that are gone.
	coldStarts map[types.UID]time.Duration
	// spent is the time that each namespace's selectors have taken.
	spent map[string]time.Duration

	// emptying is the node that earlier steps have begun to empty.
	emptying string
	// newestHolder is when the last of the holders was made.
	newestHolder time.Time

	// noScheduler says why its filters cannot be asked. Otherwise makePlan sets the rest.
	noScheduler  error
	review       *review
	barred       barred
	reviewIsFull bool

	snapshot consolidate.Snapshot
	// waiting has the IDs of the pending pods, and of the gangs' members.
	waiting sets.Set[string]
	// askedMembers are those whose seats the scheduler judges.
	askedMembers sets.Set[string]
	// movable also has the pods that may move only for a gang.
	movable   map[string]*pod
	unmovable map[reason]*v1alpha1.UnmovablePods
	warnings  []string
}

type node struct {
	consolidate.Node
	// object has only what selectors and tolerations look at.
	object      *corev1.Node
	total, free placement.Resources
	protected   bool
}

func (m *Mover) readCluster(ctx context.Context, status *v1alpha1.GPUConsolidationStatus) (*cluster, error) {
	maps.DeleteFunc(m.refused, func(pod types.UID, _ refusal) bool { return !m.isRefused(pod) })
	s := &cluster{
		Mover: m, now: time.Now(), claims: claims{}, classes: fleet.Classes{},
		history: status.RecentMoves, plainNodes: map[string]*node{}, groups: map[gangs.Key]*group{},
		nodes: map[string]*node{}, movable: map[string]*pod{}, unmovable: map[reason]*v1alpha1.UnmovablePods{},
		owners: sets.New[types.UID](), unready: sets.New[types.UID](), coldStarts: map[types.UID]time.Duration{}, spent: map[string]time.Duration{},
	}
	s.limits, s.emptying, s.noScheduler = s.history.limits(m.Options, s.now), m.emptyingOf(status, s.now), m.checkScheduler(ctx)
	for _, read := range []func(context.Context) error{m.pools.refresh, s.readClasses, s.readNodes, s.readRules, s.readClaims, s.readPods, s.readGangs} {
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
		kept := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: object.Name, Labels: object.Labels}, Spec: corev1.NodeSpec{Taints: object.Spec.Taints}}
		total := fleet.ResourcesOf(object.Status.Allocatable)
		if len(s.pools.Machine(object.Name).GPUs()) == 0 {
			s.plainNodes[object.Name] = &node{Node: consolidate.Node{Name: object.Name, Closed: isClosed(object)}, object: kept, free: total}
			return nil
		}
		price, err := priceOf(object)
		s.warn("node "+object.Name, err)
		protected := nodeIsProtected(object)
		s.nodes[object.Name] = &node{
			Node: consolidate.Node{
				Name: object.Name, Price: price, Free: s.scalarsOf(object.Status.Allocatable),
				Pinned: protected, Closed: isClosed(object), Begun: object.Name == s.emptying,
			},
			object: kept, total: total, free: total, protected: protected,
		}
		return nil
	})
}

func (s *cluster) anyNode(name string) *node { return cmp.Or(s.nodes[name], s.plainNodes[name]) }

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
		p.needsFilters = p.needsFilters || s.matchesAffinity(p)
		p.stays = cmp.Or(
			p.stays,
			because(slices.ContainsFunc(p.volumes, (*volume).isHeldByOthers), sharedVolume),
			// A StatefulSet replaces no pod while an earlier one is not ready.
			because(p.ordered && s.unready.Has(p.owner), notRecreated),
			because(p.needsFilters && s.noScheduler != nil, unchecked),
			// The replicas that a step has left for later follow those that it has moved. This comes last, as a gang may waive it.
			because(s.cooling[p.owner] && p.node != s.emptying, coolingDown),
		)
		if p.Movable = p.stays == ""; p.Movable {
			s.movable[p.ID] = p
		} else {
			s.countUnmovable(p)
		}
		if n := s.nodes[p.node]; n != nil {
			if age := max(0, s.now.Sub(p.created)); len(n.Pods) == 0 || age < n.QuietFor {
				n.QuietFor = age
			}
			n.Pods, requests = append(n.Pods, p.Pod), append(requests, p.asked)
		}
	}
	if s.unmovable[unchecked] != nil {
		s.warn("pods that are Unchecked", fmt.Errorf("only %s can judge their affinity, spread, host ports or volumes: set scheduler.enabled=true, or check its pods", fleet.SchedulerName))
	}
	s.assemblePending()
	var states []*placement.Node
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		n := s.nodes[name]
		n.State = s.pools.Machine(name).Node(n.total, placement.Resources{MilliCPU: max(0, n.free.MilliCPU), Memory: max(0, n.free.Memory)})
		s.snapshot.Nodes, states = append(s.snapshot.Nodes, n.Node), append(states, n.State)
	}
	s.assembleGangs()
	// The scheduler's history of requests is not known here, so the running pods take its place.
	var seen placement.History
	for _, r := range requests {
		if len(r.Needs) > 0 && !fleet.Pinned(r) {
			seen.Observe(r, states)
		}
	}
	s.snapshot.Mix, s.snapshot.Budgets, s.snapshot.Interval = seen.Mix(), s.allowed, s.Interval
	// A step longer than the hourly limit could never start.
	s.snapshot.MovesLeft, s.snapshot.MovesPerStep = s.movesLeft, min(s.MovesPerStep, s.MovesPerHour)
}

func (s *cluster) assemblePending() {
	slices.SortStableFunc(s.pending, servedFirst)
	s.waiting = sets.New[string]()
	for _, p := range s.pending {
		s.waiting.Insert(p.ID)
		s.snapshot.Pending = append(s.snapshot.Pending, consolidate.Pending{
			ID: p.ID, Request: p.Request, Scalars: p.Scalars,
			RunsOn:    func(node string) bool { return !s.barred.bars(p.ID, node) && p.RunsOn(node) },
			NoOpening: p.noOpening || s.noScheduler != nil && (p.needsFilters || s.matchesAffinity(p)),
		})
	}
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
