package consolidation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/internal/controller/podgroups"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

const (
	// gangPrefix sets a gang's ID apart from a pod's.
	gangPrefix = "gang "
	// mostGangs bounds the PodGroups that a round reads.
	mostGangs = 32
	// mostAskedSeats bounds the members of one gang about which the scheduler is asked.
	mostAskedSeats = 128
)

// group is the pods with one gang marker.
type group struct {
	key     gangs.Key
	objects []*corev1.Pod
	// waiting has those that only lack a place, by name, and first is the one of them that is served first.
	waiting map[string]*pod
	first   *pod
	// gang is set if they are planned for together. Members are then those that need a seat on a GPU node.
	gang    *gangs.Gang
	members []*corev1.Pod
}

// addMember returns nil for a pod without a gang marker.
func (s *cluster) addMember(object *corev1.Pod) *group {
	key, marked := gangs.KeyOf(object)
	if !marked {
		return nil
	}
	if s.groups[key] == nil {
		s.groups[key] = &group{key: key, waiting: map[string]*pod{}}
	}
	// A copy lets go of the page.
	kept := object.DeepCopy()
	kept.ManagedFields = nil
	g := s.groups[key]
	g.objects = append(g.objects, kept)
	return g
}

func (g *group) addWaiting(p *pod) {
	if g.waiting[p.key.Name] = p; g.first == nil || servedFirst(p, g.first) < 0 {
		g.first = p
	}
}

// readGangs decides which groups are planned for together. The pods of the others keep their room one by one.
func (s *cluster) readGangs(ctx context.Context) error {
	waiting := slices.DeleteFunc(slices.Collect(maps.Values(s.groups)), func(g *group) bool { return g.first == nil })
	slices.SortFunc(waiting, func(a, b *group) int {
		return cmp.Or(servedFirst(a.first, b.first), cmp.Compare(a.first.ID, b.first.ID))
	})
	read := 0
	for _, g := range waiting {
		independent := false
		if read < mostGangs && slices.ContainsFunc(g.objects, g.waitsForGPUs) {
			read++
			declared, err := podgroups.Read(ctx, s.api, g.key)
			s.warn(gangPrefix+g.key.String(), err)
			if gang := gangs.New(g.key, declared, g.objects); err == nil && gang.Obstacle() == "" {
				if independent = gang.Needed() == 0 && gang.Required == ""; !independent && s.choose(g, gang) {
					s.gangs = append(s.gangs, g)
					continue
				}
			}
		}
		for _, object := range g.objects {
			if p := g.waiting[object.Name]; p != nil && len(p.Request.Needs) > 0 {
				p.noOpening = p.noOpening || !independent
				s.pending = append(s.pending, p)
			}
		}
	}
	return ctx.Err()
}

// waitsForGPUs is false for the pod of any scheduler but Kerf's, which would not place it as the plan does.
func (g *group) waitsForGPUs(object *corev1.Pod) bool {
	p := g.waiting[object.Name]
	return p != nil && len(p.Request.Needs) > 0 && object.Spec.SchedulerName == fleet.SchedulerName
}

// choose lists the members that need a seat. It fails if one cannot be judged, or the scheduler is placing it.
func (s *cluster) choose(g *group, gang *gangs.Gang) bool {
	for _, object := range gang.Ready() {
		p := g.waiting[object.Name]
		if p == nil || len(p.wanted) > 0 && len(p.Request.Needs) == 0 || !p.Request.Tractable() {
			return false
		}
		// A claim that several members name would tie them to one node.
		if claims, _ := s.claims.of(object); slices.ContainsFunc(claims, func(c *claim) bool { return c.owner != object.UID }) {
			return false
		}
		if !gang.IsLoose(object, len(p.wanted) > 0) || !s.fitsWithoutGPUs(p) {
			g.members = append(g.members, object)
		}
	}
	g.gang = gang
	return len(g.members) > 0
}

// fitsWithoutGPUs says whether a node that plans leave out has room for a pod, as for a launcher.
func (s *cluster) fitsWithoutGPUs(p *pod) bool {
	for name, n := range s.plainNodes {
		if !n.Closed && n.free.Covers(p.Request.Resources) && p.RunsOn(name) {
			return true
		}
	}
	return false
}

// assembleGangs needs the snapshot's nodes and pending pods.
func (s *cluster) assembleGangs() {
	s.askedMembers = sets.New[string]()
	var objects []*corev1.Node
	for _, n := range s.snapshot.Nodes {
		objects = append(objects, s.nodes[n.Name].object)
	}
	for _, g := range s.gangs {
		planned := consolidate.Gang{
			ID: gangPrefix + g.key.String(), Required: g.gang.Required, Topology: gangs.TopologyOf(g.gang.Levels(s.TopologyLevels), objects),
		}
		// The scheduler keeps a waiting gang's nodes from pods of its own priority.
		for planned.Behind < len(s.pending) && s.pending[planned.Behind].priority > g.first.priority {
			planned.Behind++
		}
		s.addMembers(&planned, g, s.addPlaced(&planned, g.gang))
		s.addProgress(&planned, g)
		s.snapshot.Gangs = append(s.snapshot.Gangs, planned)
	}
}

// addPlaced returns the value of the required level to which the members that run hold the others, if they do.
func (s *cluster) addPlaced(planned *consolidate.Gang, gang *gangs.Gang) (domain string) {
	for _, object := range gang.Placed {
		claims, _ := s.claims.of(object)
		if n := s.anyNode(object.Spec.NodeName); n != nil && !gang.IsLoose(object, len(claims) > 0) {
			planned.Near, domain = append(planned.Near, n.Name), cmp.Or(domain, n.object.Labels[gang.Required])
		}
	}
	return domain
}

func (s *cluster) addMembers(planned *consolidate.Gang, g *group, domain string) {
	ready := g.gang.Ready()
	needed, shapes, alike := sets.New(ready[:g.gang.Needed()]...), map[string]int{}, map[int][]string{}
	for i, object := range g.members {
		p := g.waiting[object.Name]
		likeness := gangs.Likeness(object, p.wanted)
		shape, known := shapes[likeness]
		if !known {
			loose := g.gang.IsLoose(object, len(p.wanted) > 0)
			shape, shapes[likeness] = len(shapes), len(shapes)
			planned.Shapes = append(planned.Shapes, consolidate.Shape{Request: p.Request, Scalars: p.Scalars, Loose: loose, RunsOn: func(node string) bool {
				return (loose || domain == "" || s.nodes[node].object.Labels[g.gang.Required] == domain) && p.RunsOn(node) &&
					!slices.ContainsFunc(alike[shape], func(member string) bool { return s.barred.bars(member, node) })
			}})
		}
		asked := i < mostAskedSeats
		if s.waiting.Insert(p.ID); asked {
			s.askedMembers.Insert(p.ID)
			alike[shape] = append(alike[shape], p.ID)
		}
		planned.Members = append(planned.Members, consolidate.Member{ID: p.ID, Shape: shape})
		// Once enough have started, the others come one by one.
		if i == 0 || needed.Has(object) {
			planned.Needed++
			planned.NoOpening = planned.NoOpening || p.noOpening || (s.noScheduler != nil || !asked) && (p.needsFilters || s.matchesAffinity(p))
		}
	}
}

// addProgress tells of the moves that earlier steps have made for a gang. The replicas of their workloads may follow them without
// a cooldown. No pod that has come since may be moved for it, so the moves end even if others keep taking its room.
func (s *cluster) addProgress(planned *consolidate.Gang, g *group) {
	began, cooling := s.now, sets.New[types.UID]()
	for _, move := range slices.Backward(s.history) {
		switch age := s.now.Sub(move.At.Time); {
		case move.For == planned.ID && age < emptyingPause && !move.At.Before(&g.gang.Oldest().CreationTimestamp):
			planned.Opened, began = append(planned.Opened, move.From), move.At.Time
		case age < s.Cooldown:
			cooling.Insert(move.OwnerUID)
		}
	}
	if len(planned.Opened) == 0 {
		return
	}
	mayMove := sets.New[string]()
	for _, p := range s.holders {
		if p.created.Before(began) && (p.Movable || p.stays == coolingDown && !cooling.Has(p.owner)) {
			mayMove.Insert(p.ID)
			s.movable[p.ID] = p
		}
	}
	planned.MayMove = mayMove.Has
}

// warnOfGangs says why nothing is moved for some.
func (s *cluster) warnOfGangs(all []consolidate.Unopened) {
	for _, unopened := range all {
		why := errors.New("nothing is moved for it, as it would not fit even if every pod left that may move and has room elsewhere")
		if unopened.Pod != "" {
			why = fmt.Errorf("nothing is moved for it, as %s is in its way and has nowhere to go", unopened.Pod)
		}
		s.warn(unopened.Gang, why)
	}
}
