package consolidation

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/controller/paging"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/podstate"
	"github.com/kerf-gpu/kerf/internal/fleet/quota"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/consolidate"
)

// pod is what a round keeps of a pod that holds GPUs, or waits for some.
type pod struct {
	consolidate.Pod
	key        client.ObjectKey
	uid, owner types.UID
	// ownerName is a kind/name.
	ownerName string
	labels    labels.Set
	node      string
	priority  int32
	created   time.Time
	// asked is the request as written. That of a pod with devices takes none less capable.
	asked *placement.Request
	// wanted are the claims that it stands for.
	wanted []resourceapi.DeviceClaim
	// startUp is the cold start without a Job's lost work.
	startUp time.Duration
	// stays is empty if the pod may be moved.
	stays reason
	// ordered is set for a StatefulSet's pod, and noOpening for a pending one for which nothing is moved.
	ordered, noOpening bool
	// needsFilters is set if it has a rule that only the scheduler can judge.
	needsFilters bool
	volumes      []*volume
}

// stub is enough to evict the pod.
func (p *pod) stub() *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: p.key.Namespace, Name: p.key.Name, UID: p.uid}}
}

func servedFirst(a, b *pod) int {
	return cmp.Or(cmp.Compare(b.priority, a.priority), a.created.Compare(b.created))
}

func (s *cluster) readPods(ctx context.Context) error {
	if len(s.nodes) == 0 {
		return nil
	}
	return paging.Each(ctx, s.api, &corev1.PodList{}, func(object *corev1.Pod) error {
		s.owners.Insert(ownerOf(object))
		if owner := metav1.GetControllerOf(object); owner != nil && !podstate.Ready(object) {
			s.unready.Insert(owner.UID)
		}
		group := s.addMember(object)
		if podstate.Ended(object) {
			return nil
		}
		for _, used := range s.volumes.of(object) {
			used.users++
		}
		switch {
		case object.Spec.NodeName != "":
			s.addBound(object)
		case object.Status.NominatedNodeName != "":
			// The scheduler is making room for it there, which no move may take.
			if n := s.nodes[object.Status.NominatedNodeName]; n != nil {
				n.Closed, n.Pinned = true, true
			}
		default:
			s.addPending(object, group)
		}
		return nil
	})
}

func (s *cluster) addBound(object *corev1.Pod) {
	s.addAffinities(object)
	claims, complete := s.claims.of(object)
	var held []resourceapi.DeviceRequestAllocationResult
	for _, c := range claims {
		held, complete = append(held, c.held...), complete && c.allocated
	}
	requests := fleet.PodRequests(object)
	n := s.nodes[object.Spec.NodeName]
	if n != nil {
		n.free = n.free.Minus(fleet.ResourcesOf(requests))
		for name, amount := range s.scalarsTaken(requests) {
			n.Free[name] -= amount
		}
		n.Pinned = n.Pinned || !complete || len(held) == 0 && keepsNode(object)
		// A pod that was bound after the claims were listed holds GPUs that look free.
		n.Closed = n.Closed || !complete
	} else if plain := s.plainNodes[object.Spec.NodeName]; plain != nil {
		plain.free = plain.free.Minus(fleet.ResourcesOf(requests))
	}
	if len(held) == 0 {
		return
	}
	p := s.newPod(object, claims)
	p.Picks, p.Budgets, p.MovedFrom = s.pools.Machine(p.node).Picks(held), s.budgetsOf(object), s.movedFrom[p.owner]
	var err error
	p.ColdStart, err = coldStartOf(object)
	s.warn("pod "+p.ID, err)
	p.startUp = p.ColdStart
	if _, given := object.Annotations[coldStartAnnotation]; !given && podstate.Ready(object) {
		p.startUp = s.firstColdStart(p.uid, p.ColdStart)
		p.ColdStart = max(p.startUp, lostWork(object, s.now))
	}
	narrowed := atLeastAsCapable(p.asked, claims, s.pools.Machine(p.node))
	p.Request = cmp.Or(narrowed, p.asked)
	s.warn("pod "+p.ID, s.refused[p.uid].err)
	p.stays = cmp.Or(
		s.protection(object, claims),
		because(n != nil && n.protected, protectedNode),
		constraint(object),
		because(n == nil || !complete || narrowed == nil || len(p.Request.Needs) == 0 || len(p.Picks) != len(held), unjudgedClaim),
		because(err != nil, badAnnotation),
		because(s.outlastsFence(object), slowShutdown),
		because(!podstate.Ready(object), notReady),
		because(s.failed[p.owner], moveFailed),
		// The Eviction API refuses a pod that several budgets cover.
		because(len(p.Budgets) > 1, evictionRefused),
		s.refused[p.uid].why,
	)
	s.holders = append(s.holders, p)
	if p.created.After(s.newestHolder) {
		s.newestHolder = p.created
	}
}

// addPending takes a pod that waits for devices, so that no move takes its room.
// It gets an opening only if the scheduler has refused it for a whole interval,
// and it would run if it had the devices. One of a group is left for readGangs.
func (s *cluster) addPending(object *corev1.Pod, g *group) {
	claims, complete := s.claims.of(object)
	if object.DeletionTimestamp != nil || len(object.Spec.SchedulingGates) > 0 ||
		!complete || slices.ContainsFunc(claims, func(c *claim) bool { return c.allocated }) {
		return
	}
	p := s.newPod(object, claims)
	p.noOpening = podstate.Condition(object, corev1.PodScheduled).Reason != corev1.PodReasonUnschedulable ||
		s.now.Sub(p.created) < s.Interval || hasOtherScheduler(object) || s.served[p.ID] ||
		quota.Refusing(podstate.Condition(object, corev1.PodScheduled).Message) != ""
	if g != nil {
		g.addWaiting(p)
	} else if len(p.Request.Needs) > 0 {
		s.pending = append(s.pending, p)
	}
}

// newPod gives a pod whose claims cannot be judged a request without needs.
func (s *cluster) newPod(object *corev1.Pod, claims []*claim) *pod {
	p := &pod{
		key: client.ObjectKeyFromObject(object), uid: object.UID, labels: object.Labels, node: object.Spec.NodeName,
		priority: schedulinghelper.PodPriority(object), created: object.CreationTimestamp.Time,
		needsFilters: s.needsFilters(object), volumes: s.volumes.of(object),
	}
	p.Scalars = s.scalarsTaken(fleet.PodRequests(object))
	if owner := metav1.GetControllerOf(object); owner != nil {
		p.owner, p.ownerName, p.ordered = owner.UID, owner.Kind+"/"+owner.Name, owner.Kind == "StatefulSet"
	}
	// The pod's own claims were confined as they were read.
	demand := s.pools.DemandOf(object, nil, s.classes, s.extended)
	for _, c := range claims {
		p.wanted = append(p.wanted, c.devices)
	}
	if object.Status.ExtendedResourceClaimStatus == nil {
		p.wanted = append(p.wanted, demand.Claims...)
	}
	request := &placement.Request{}
	if options, err := s.optionsOf(object.Namespace, p.wanted); err == nil {
		request = s.pools.FirstOffered(options)
	}
	request.Resources = demand.Resources
	p.ID, p.Request, p.asked, p.RunsOn = p.key.String(), request, request, s.runsOn(object)
	return p
}

// scalarsOf leaves out what placement weighs: CPU, memory, and the extended resources that devices serve.
func (s *cluster) scalarsOf(list corev1.ResourceList) consolidate.Scalars {
	scalars := consolidate.Scalars{}
	for name, amount := range list {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory && s.extended[name] == nil && !amount.IsZero() {
			scalars[consolidate.Resource(name)] = amount.Value()
		}
	}
	return scalars
}

func (s *cluster) scalarsTaken(requests corev1.ResourceList) consolidate.Scalars {
	scalars := s.scalarsOf(requests)
	scalars[consolidate.PodSlots] = 1
	return scalars
}

func (s *cluster) runsOn(object *corev1.Pod) func(string) bool {
	affinity, tolerations := nodeaffinity.GetRequiredNodeAffinity(object), object.Spec.Tolerations
	forbids := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	return func(name string) bool {
		target := s.anyNode(name).object
		matches, _ := affinity.Match(target) // A broken term matches nothing, as for the scheduler.
		_, tainted := schedulinghelper.FindMatchingUntoleratedTaint(klog.Background(), target.Spec.Taints, tolerations, forbids, true)
		return matches && !tainted
	}
}
