package nodepools

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

const (
	// mostReads is how many pods one round gets from the API server.
	mostReads = 500
	// rereadTime bounds how long a change to a pod's volumes or claims goes unnoticed.
	rereadTime = 30 * time.Second
)

// pod is one that the scheduler has refused.
type pod struct {
	// object has only what decides where it can run.
	object   *corev1.Pod
	requests corev1.ResourceList
	// claims are those that are not allocated, with those of its extended resources.
	claims   []resourceapi.DeviceClaim
	extended []corev1.ResourceName
	volumes  []*corev1.NodeSelector
	// shared are the unallocated claims that other pods may name too.
	shared []types.UID
	// gang has no name for a pod that is in none.
	gang gangs.Key
	// obstacle says why no node would help, whatever it has.
	obstacle string
	// shape is equal for pods that are alike in all of that.
	shape string
	// rereadAt is zero for a pod that depends on nothing that can change.
	rereadAt time.Time

	// firstSeen is since when the scheduler could have bound it.
	firstSeen time.Time
	bars      bars
	// told is the text of its last Event.
	told string
}

// bar keeps a pod from asking for a node like one that it has left empty.
type bar struct {
	pool, zone, node string
	until            time.Time
}

type bars []bar

// readPods returns those that want GPUs, in the order in which a scheduler takes them, and says whether any is new.
func (s *round) readPods(ctx context.Context, classes fleet.Classes) (pending []*pod, arrived bool, _ error) {
	var list corev1.PodList
	if err := s.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, false, err
	}
	known, reads, extended := map[types.UID]*pod{}, 0, classes.Extended()
	fresh := s.freshClaims()
	for i := range list.Items {
		cached := &list.Items[i]
		if !isRefused(cached) {
			continue
		}
		p := s.pods[cached.UID]
		if stale := p == nil || p.isStale(cached, fresh, s.at); stale && reads < mostReads {
			reads++
			read, err := s.readPod(ctx, client.ObjectKeyFromObject(cached), classes, extended)
			if client.IgnoreNotFound(err) != nil {
				s.partial = true
			}
			if err == nil {
				arrived = arrived || p == nil && read.wantsGPUs()
				past := cmp.Or(p, &pod{firstSeen: s.at})
				read.firstSeen, read.bars, read.told, p = past.firstSeen, past.bars, past.told, read
			}
		} else if p == nil {
			s.partial = true
		}
		if p == nil {
			continue
		}
		if known[cached.UID] = p; p.wantsGPUs() {
			pending = append(pending, p)
		}
	}
	s.pods = known
	slices.SortFunc(pending, func(a, b *pod) int {
		return cmp.Or(cmp.Compare(b.priority(), a.priority()), a.object.CreationTimestamp.Compare(b.object.CreationTimestamp.Time), cmp.Compare(a.object.UID, b.object.UID))
	})
	return pending, arrived, nil
}

// freshClaims are those of the nodes that have only just come, or of all while a gang may be starting on older ones.
func (s *round) freshClaims() sets.Set[client.ObjectKey] {
	claims := sets.New[client.ObjectKey]()
	for _, p := range s.pools {
		for _, n := range p.nodes {
			if s.at.Sub(n.offersSince) >= settleTime && len(s.gangs) == 0 {
				continue
			}
			for _, claim := range n.claims {
				claims.Insert(client.ObjectKey{Namespace: claim.Namespace, Name: claim.Name})
			}
		}
	}
	return claims
}

// isStale also notices a pod that has its devices and is about to be bound, which would otherwise count twice.
func (p *pod) isStale(cached *corev1.Pod, allocated sets.Set[client.ObjectKey], now time.Time) bool {
	names, _ := podstate.ClaimNames(cached)
	return !p.rereadAt.IsZero() && now.After(p.rereadAt) || p.wantsGPUs() && p.obstacle == "" && slices.ContainsFunc(names, func(name string) bool {
		return allocated.Has(client.ObjectKey{Namespace: cached.Namespace, Name: name})
	})
}

// isRefused leaves out a pod for which the scheduler is making room, or whose claims are not made yet.
func isRefused(pod *corev1.Pod) bool {
	_, complete := podstate.ClaimNames(pod)
	return complete && pod.DeletionTimestamp == nil && pod.Status.NominatedNodeName == "" &&
		podstate.Condition(pod, corev1.PodScheduled).Reason == corev1.PodReasonUnschedulable
}

func (p *pod) wantsGPUs() bool { return len(p.claims) > 0 }

func (p *pod) priority() int32 { return schedulinghelper.PodPriority(p.object) }

func (s *round) readPod(ctx context.Context, key client.ObjectKey, classes fleet.Classes, extended fleet.ExtendedClasses) (*pod, error) {
	var whole corev1.Pod
	if err := s.server.Get(ctx, key, &whole); err != nil {
		return nil, err
	}
	p := &pod{requests: fleet.PodRequests(&whole)}
	if key, member := gangs.KeyOf(&whole); member {
		p.gang = key
	}
	own, err := s.readClaims(ctx, &whole, p, classes)
	if err != nil {
		return nil, err
	}
	demand := s.fleet.DemandOf(&whole, own, classes, extended)
	if !slices.ContainsFunc(demand.Claims, func(claim resourceapi.DeviceClaim) bool { return AsksForGPUs(claim, classes, s.Driver) }) {
		return &pod{rereadAt: p.rereadAt}, nil
	}
	p.claims, p.extended, p.object = demand.Claims, demand.Extended, trimmed(&whole)
	if err := s.readVolumes(ctx, &whole, p); err != nil {
		return nil, err
	}
	shape, err := json.Marshal(struct {
		Spec     corev1.PodSpec
		Requests corev1.ResourceList
		Claims   []resourceapi.DeviceClaim
		Volumes  []*corev1.NodeSelector
	}{p.object.Spec, p.requests, p.claims, p.volumes})
	p.shape = whole.Namespace + string(shape)
	return p, err
}

// readClaims returns the pod's unallocated claims. One that others may allocate is read again later.
func (s *round) readClaims(ctx context.Context, whole *corev1.Pod, p *pod, classes fleet.Classes) (unallocated []resourceapi.DeviceClaim, _ error) {
	names, _ := podstate.ClaimNames(whole)
	for _, name := range names {
		if status := whole.Status.ExtendedResourceClaimStatus; status != nil && status.ResourceClaimName == name {
			continue
		}
		var claim resourceapi.ResourceClaim
		if err := s.server.Get(ctx, client.ObjectKey{Namespace: whole.Namespace, Name: name}, &claim); err != nil {
			return nil, err
		}
		if !metav1.IsControlledBy(&claim, whole) || claim.Status.Allocation != nil {
			p.rereadAt = s.at.Add(rereadTime)
		}
		switch allocation := claim.Status.Allocation; {
		// What a gang shares besides GPUs, such as a channel, spans its nodes.
		case allocation == nil && !metav1.IsControlledBy(&claim, whole) && (p.gang.Name == "" || AsksForGPUs(claim.Spec.Devices, classes, s.Driver)):
			p.shared = append(p.shared, claim.UID)
			fallthrough
		case allocation == nil:
			unallocated = append(unallocated, claim.Spec.Devices)
		case allocation.NodeSelector != nil:
			p.obstacle = "its claim " + name + " already has devices of a node"
		}
	}
	return unallocated, nil
}

func trimmed(whole *corev1.Pod) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: whole.Namespace, Name: whole.Name, UID: whole.UID, Labels: whole.Labels, CreationTimestamp: whole.CreationTimestamp},
		Spec: corev1.PodSpec{
			NodeSelector: whole.Spec.NodeSelector, Affinity: whole.Spec.Affinity, Tolerations: whole.Spec.Tolerations, Priority: whole.Spec.Priority,
			Containers: make([]corev1.Container, 1),
		},
	}
	for _, container := range slices.Concat(whole.Spec.InitContainers, whole.Spec.Containers) {
		for _, port := range container.Ports {
			if port.HostPort != 0 {
				pod.Spec.Containers[0].Ports = append(pod.Spec.Containers[0].Ports, corev1.ContainerPort{HostPort: port.HostPort, Protocol: port.Protocol})
			}
		}
	}
	return pod
}

// with bars the pool in the zone of one of its nodes.
func (all bars) with(in *pool, n *node, now time.Time) bars {
	return append(slices.DeleteFunc(all, func(b bar) bool { return now.After(b.until) }),
		bar{pool: in.Name, zone: n.Labels[corev1.LabelTopologyZone], node: n.Name, until: now.Add(barTime)})
}

// barred has the zones of a pool that the pod may not ask for, and the node that is the reason.
func (all bars) barred(in *pool, now time.Time) (zones grow.Zones, node string) {
	for _, b := range all {
		if b.pool == in.Name && now.Before(b.until) {
			// A node in an unknown zone would most likely be in that one again.
			zones, node = zones|in.zonesWhere(func(zone string) bool { return zone == b.zone || zone == "" }), b.node
		}
	}
	return zones, node
}
