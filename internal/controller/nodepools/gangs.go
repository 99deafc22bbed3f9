package nodepools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/controller/podgroups"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// mostGangReads is how many gangs one round gets from the API server.
const mostGangReads = 50

// waitingGang is one of which the scheduler has refused a member that wants GPUs.
type waitingGang struct {
	key gangs.Key
	gangFacts
	gangRecord

	// members are the pending pods in this round, in the scheduler's order.
	members []*pod
	// singles are those that may get nodes as lone pods do, within domain if that is not nil.
	singles sets.Set[*pod]
	domain  grow.Area
}

// gangFacts are what the API server said of a gang.
type gangFacts struct {
	obstacle, required string
	// core are the members that must start together. Some may want no GPUs.
	core []types.UID
	// nominated says that the scheduler is making room for some of those, or binding them.
	nominated bool
	// placed has the labels of each placed member's node.
	placed []labels.Set
	// since is when the oldest waiting member was created.
	since time.Time

	// readFor are the members that were pending then. They are nil until a read succeeds.
	readFor sets.Set[types.UID]
	readAt  time.Time
}

// readGangs groups the pending pods. The cache has no placed pods, so a gang is
// read from the API server, when its pending members change and every rereadTime.
func (s *round) readGangs(ctx context.Context, pending []*pod) {
	known, stale := map[gangs.Key]*waitingGang{}, []*waitingGang{}
	for _, p := range pending {
		if p.gang.Name == "" {
			continue
		}
		if known[p.gang] == nil {
			known[p.gang] = &waitingGang{key: p.gang, singles: sets.New[*pod]()}
			if last := s.gangs[p.gang]; last != nil {
				known[p.gang].gangFacts, known[p.gang].gangRecord = last.gangFacts, last.gangRecord
			}
			stale = append(stale, known[p.gang])
		}
		known[p.gang].members = append(known[p.gang].members, p)
	}
	for key, last := range s.gangs {
		if g := known[key]; g == nil || len(g.members) < len(last.members) {
			s.gangMovedAt = s.at
		}
	}
	s.gangs = known
	stale = slices.DeleteFunc(stale, func(g *waitingGang) bool { return g.isCurrent() && s.at.Sub(g.readAt) < rereadTime })
	slices.SortStableFunc(stale, func(a, b *waitingGang) int { return a.readAt.Compare(b.readAt) })
	byNamespace := map[string][]*waitingGang{}
	for _, g := range stale[:min(len(stale), mostGangReads)] {
		byNamespace[g.key.Namespace], g.readAt = append(byNamespace[g.key.Namespace], g), s.at
	}
	for namespace, some := range byNamespace {
		// One namespace's trouble must not keep nodes from the others.
		if err := s.readGangsIn(ctx, namespace, some); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot read gangs to request their nodes, and will try again", "namespace", namespace)
		}
	}
}

func (g *waitingGang) isCurrent() bool {
	return len(g.readFor) == len(g.members) && !slices.ContainsFunc(g.members, func(p *pod) bool { return !g.readFor.Has(p.object.UID) })
}

// readGangsIn lists the whole namespace, as most markers cannot be selected by.
func (s *round) readGangsIn(ctx context.Context, namespace string, some []*waitingGang) (err error) {
	pods := map[gangs.Key][]*corev1.Pod{}
	if err := paging.Each(ctx, s.server, &corev1.PodList{}, func(pod *corev1.Pod) error {
		if key, _ := gangs.KeyOf(pod); slices.ContainsFunc(some, func(g *waitingGang) bool { return g.key == key }) {
			pods[key] = append(pods[key], pod.DeepCopy())
		}
		return nil
	}, client.InNamespace(namespace)); err != nil {
		return err
	}
	for _, g := range some {
		if failure := s.readGang(ctx, g, pods[g.key]); failure != nil {
			err = errors.Join(err, fmt.Errorf("read the gang %s: %w", g.key, failure))
		}
	}
	return err
}

func (s *round) readGang(ctx context.Context, g *waitingGang, pods []*corev1.Pod) error {
	declared, err := podgroups.Read(ctx, s.server, g.key)
	if err != nil {
		return err
	}
	read := gangs.New(g.key, declared, pods)
	facts := gangFacts{obstacle: read.Obstacle(), required: read.Required, readFor: sets.New[types.UID](), readAt: s.at}
	for _, p := range g.members {
		facts.readFor.Insert(p.object.UID)
	}
	// Volcano makes a group of every pod. Such pods are packed best with the other lone ones.
	if facts.obstacle == "" && (read.Min > 1 || read.Required != "") {
		ready, needed := read.Ready(), read.Needed()
		if read.Required != "" && len(read.Placed) == 0 {
			// The first to start chooses the domain.
			needed = max(needed, 1)
		}
		for _, member := range ready[:min(needed, len(ready))] {
			facts.core, facts.nominated = append(facts.core, member.UID), facts.nominated || member.Status.NominatedNodeName != ""
		}
	}
	if oldest := read.Oldest(); oldest != nil {
		facts.since = oldest.CreationTimestamp.Time
	}
	for _, member := range read.Placed {
		if read.IsLoose(member, hasDevices(member)) {
			continue
		}
		host := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}}
		if err := s.client.Get(ctx, client.ObjectKey{Name: member.Spec.NodeName}, host); err == nil {
			facts.placed = append(facts.placed, host.Labels)
		} else if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	g.gangFacts = facts
	return nil
}

// hasDevices takes any extended resource for one, as a device plugin may serve a placed member.
func hasDevices(member *corev1.Pod) bool {
	for name := range fleet.PodRequests(member) {
		if strings.Contains(string(name), "/") {
			return true
		}
	}
	return len(member.Spec.ResourceClaims) > 0
}
