package nodepools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// planning is the part of a round that turns pods into requests.
type planning struct {
	*round
	classes fleet.Classes
	// usable are the pools that have a template, in the order of problem.Pools.
	usable   []*pool
	shapes   map[string]*shape
	spent    map[string]time.Duration
	mix      *placement.Mix
	openings []opening
	// lasting are the openings whose readings the next round may use.
	lasting sets.Set[string]
	// present are the openings that count. They come first in problem.Coming, and underWay next.
	present  []opening
	underWay []underWay
	problem  grow.Problem
	accounts *accounts
	// counted are the shared claims that have a place.
	counted sets.Set[types.UID]
	// awaited are the nodes that gangs count on, and guarded those of them whose gangs wait for more.
	awaited, guarded sets.Set[string]
	// members has the pods behind each of problem.Pods.
	members [][]*pod
}

// ReadClasses lists the cached DeviceClasses.
func ReadClasses(ctx context.Context, cache client.Reader) (fleet.Classes, error) {
	var list resourceapi.DeviceClassList
	err := cache.List(ctx, &list, client.UnsafeDisableDeepCopy)
	classes := fleet.Classes{}
	for i := range list.Items {
		classes[list.Items[i].Name] = &list.Items[i]
	}
	return classes, err
}

func (r *round) plan(ctx context.Context) (err error) {
	if len(r.pools) == 0 {
		for _, p := range r.pods {
			if p.told != "" {
				r.tell(p, corev1.EventTypeWarning, "NoNodeRequested", "No node is requested, as there is no GPUNodePool")
			}
		}
		clear(r.pods)
		clear(r.gangs)
		r.forgetReadings(nil)
		return nil
	}
	s := &planning{
		round: r, shapes: map[string]*shape{}, spent: map[string]time.Duration{}, mix: new(placement.History).Mix(),
		lasting: sets.New[string](), counted: sets.New[types.UID](), awaited: sets.New[string](), guarded: sets.New[string](),
	}
	s.usable = slices.DeleteFunc(slices.Clone(r.pools), func(p *pool) bool { return p.fault != nil })
	if s.classes, err = ReadClasses(ctx, s.client); err != nil {
		return err
	}
	pending, arrived, err := s.readPods(ctx, s.classes)
	if err != nil {
		return err
	}
	if !arrived {
		s.batchStart = time.Time{}
	} else if s.batchStart.IsZero() {
		s.batchStart = s.at
	}
	// Nodes for the first few pods of a burst would be small, and dearer in all.
	if arrived && s.at.Sub(s.batchStart) < longestBatch {
		return nil
	}
	s.batchStart = time.Time{}
	s.readGangs(ctx, pending)
	defer s.forgetReadings(s.lasting)
	if err := s.pose(ctx, pending); err != nil {
		return err
	}
	s.solve(pending)
	return errors.Join(s.apply(ctx), s.releaseGuards(ctx))
}

// solve goes in the scheduler's order, but takes gangs before the lone pods of their priority, as the scheduler keeps nodes for them.
func (s *planning) solve(pending []*pod) {
	var lone []*pod
	for len(pending) > 0 {
		peers := pending
		if lower := slices.IndexFunc(pending, func(p *pod) bool { return p.priority() < pending[0].priority() }); lower > 0 {
			peers = pending[:lower]
		}
		pending = pending[len(peers):]
		for _, p := range peers {
			if g := s.gangs[p.gang]; g != nil && g.members[0] == p {
				s.solveLone(lone)
				lone = nil
				s.solveGang(g)
			}
		}
		for _, p := range peers {
			if g := s.gangs[p.gang]; g == nil || g.singles.Has(p) {
				lone = append(lone, p)
			}
		}
	}
	s.solveLone(lone)
}

// solveLone adds pods to the plan, and tells those that get no node why.
func (s *planning) solveLone(pods []*pod) {
	groups := map[group]int{}
	for _, p := range pods {
		// The pods of one claim go where the first of them does.
		if s.counted.HasAny(p.shared...) {
			continue
		}
		zones, refusal := s.zonesFor(p)
		if refusal != "" {
			s.tell(p, corev1.EventTypeWarning, "NoNodeRequested", "No node is requested, as "+refusal)
			continue
		}
		s.counted.Insert(p.shared...)
		s.add(groups, p, zones, s.wasTried)
	}
	if len(groups) > 0 {
		s.problem.Commit(grow.Solve(s.problem))
	}
}

// wasTried says that the scheduler has refused lone pods on one of problem.Coming.
func (s *planning) wasTried(coming int) bool {
	return coming < len(s.present) && s.present[coming].holdsClaims && !s.isFresh(s.present[coming].node)
}

// group is what the pods behind one of problem.Pods have in common.
type group struct {
	*shape
	zones string
}

func (s *planning) add(groups map[group]int, p *pod, zones []grow.Zones, avoids func(coming int) bool) {
	sh := s.shapeOf(p)
	key := group{sh, fmt.Sprint(zones)}
	i, known := groups[key]
	if !known {
		i, groups[key] = len(s.members), len(s.members)
		s.members = append(s.members, nil)
		s.problem.Pods = append(s.problem.Pods, grow.Pods{Priority: p.priority(), Requests: sh.requests, Zones: zones, Alone: sh.alone, Avoids: avoids})
	}
	s.members[i] = append(s.members[i], p)
	s.problem.Pods[i].Count++
}

// zonesFor says where in each pool a node would help a lone pod, or why none would.
func (s *planning) zonesFor(p *pod) (zones []grow.Zones, refusal string) {
	sh := s.shapeOf(p)
	if refusal = s.obstacleTo(p, sh); refusal != "" {
		return nil, refusal
	}
	s.barFromEmptyNodes(p, sh)
	fits := s.unbarred(sh.fits, p.bars, "the pod")
	if g := s.gangs[p.gang]; g != nil && g.domain != nil {
		for i, f := range fits {
			if fits[i].zones &= g.domain[i]; f.zones != 0 {
				fits[i].refusal = "is not known to be in the " + g.required + " of the pod's gang"
			}
		}
	}
	s.accounts.admit(p.object.Namespace, fits)
	return s.zonesIn(fits)
}

// obstacleTo says why no pool was tried for a pod, if none was.
func (s *planning) obstacleTo(p *pod, sh *shape) string {
	switch {
	case p.obstacle != "":
		return p.obstacle
	case len(s.usable) == 0:
		return "no GPUNodePool is ready"
	case errors.Is(sh.fault, fleet.BadSelector):
		return "a selector of its claims fails; kerf explain shows how"
	case sh.fault != nil:
		return sh.fault.Error()
	}
	return ""
}

// unbarred returns a copy.
func (s *planning) unbarred(fits []fit, all bars, whom string) []fit {
	fits = slices.Clone(fits)
	for i, in := range s.usable {
		if barred, node := all.barred(in, s.at); fits[i].zones != 0 && barred != 0 {
			fits[i].zones, fits[i].refusal = fits[i].zones&^barred, "has had the empty node "+node+", on which the scheduler refused "+whom
		}
	}
	return fits
}

func (s *planning) zonesIn(fits []fit) (zones []grow.Zones, refusal string) {
	for _, f := range fits {
		zones = append(zones, f.zones)
	}
	if slices.Max(zones) == 0 {
		return nil, s.refusalOf(fits)
	}
	return zones, ""
}

// refusalOf names pools with one reason together, the rarest reason first.
func (s *planning) refusalOf(fits []fit) string {
	pools := map[string][]string{}
	for i, f := range fits {
		pools[f.refusal] = append(pools[f.refusal], s.usable[i].Name)
	}
	var clauses []string
	for _, reason := range slices.SortedFunc(maps.Keys(pools), func(a, b string) int {
		return cmp.Or(len(pools[a])-len(pools[b]), cmp.Compare(pools[a][0], pools[b][0]))
	}) {
		clauses = append(clauses, "a node of "+plural.FirstFew(pools[reason], 3)+" "+reason)
	}
	return strings.Join(clauses, "; ")
}

// pose fills in all of the problem but its pods. It counts on the openings, and then on the requests in the order in which they were made.
func (s *planning) pose(ctx context.Context, pending []*pod) (err error) {
	if s.accounts, err = s.readAccounts(ctx, pending); err != nil {
		return err
	}
	var (
		history placement.History
		empties []*placement.Node
	)
	for i, price := range prices(s.usable) {
		p := s.usable[i]
		s.problem.Pools = append(s.problem.Pools, grow.Pool{Empty: p.empty, Price: price, Room: p.room(), Zones: p.openZones(s.at), ZoneNames: p.zoneNames()})
		empties = append(empties, p.empty)
		for _, standIn := range p.requests {
			s.underWay = append(s.underWay, underWay{i, standIn})
		}
	}
	forPods, forGangs, observed := sets.New[int](), sets.New[int](), sets.New[*shape]()
	for _, p := range pending {
		sh, g := s.shapeOf(p), s.gangs[p.gang]
		for i, f := range sh.fits {
			if f.zones == 0 || p.obstacle != "" || g != nil && g.obstacle != "" {
				continue
			}
			if forPods.Insert(i); g != nil && len(g.core) > 0 {
				forGangs.Insert(i)
			}
			if !observed.Has(sh) && !fleet.Pinned(sh.requests[0]) {
				observed.Insert(sh)
				history.Observe(sh.requests[0], empties)
			}
		}
	}
	if err := s.readOpenings(ctx, forPods, forGangs); err != nil {
		return err
	}
	for _, o := range s.openings {
		if coming, counts := s.asComing(o); counts {
			s.present, s.problem.Coming = append(s.present, o), append(s.problem.Coming, coming)
		}
	}
	s.orderRequests()
	for _, u := range s.underWay {
		p := s.usable[u.pool]
		s.problem.Coming = append(s.problem.Coming, grow.Node{Pool: u.pool, Zones: p.zonesOf(u.standIn), State: p.empty})
	}
	s.problem.Mix = history.Mix()
	s.problem.Apart = func(a, b int) bool { return apart(s.members[a][0].object, s.members[b][len(s.members[b])-1].object) }
	return nil
}

// underWay is a request in one of the usable pools.
type underWay struct {
	pool    int
	standIn *corev1.Pod
}

// orderRequests puts them as they were planned. Of like ones, those whose node has come go first, and are the last to be withdrawn.
func (s *planning) orderRequests() {
	slices.SortFunc(s.underWay, func(a, b underWay) int { return cmp.Compare(a.standIn.Name, b.standIn.Name) })
	for i, u := range s.underWay {
		p := s.usable[u.pool]
		answered := slices.IndexFunc(s.underWay[i:], func(other underWay) bool {
			return other.pool == u.pool && other.standIn.Spec.NodeName != "" && p.zonesOf(other.standIn) == p.zonesOf(u.standIn)
		})
		if answered > 0 {
			s.underWay[i], s.underWay[i+answered] = s.underWay[i+answered], u
		}
	}
}
