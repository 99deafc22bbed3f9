package explain

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// gangCase is a gang, with what is needed to judge it.
type gangCase struct {
	*gangs.Gang
	topology *gang.Topology
	// near has the nodes of the placed members.
	near []int
	// scheduler is empty if admission has yet to choose it.
	scheduler string
	// hidden says that not all members could be read.
	hidden bool
	// members are those to seat, in the order of their ranks. There are none if each pod is judged alone.
	members   []member
	shapes    []*memberShape
	unchecked []string
	summary   *Gang
}

// member is a waiting pod, or one that a template would make.
type member struct {
	pod    *corev1.Pod
	demand *Demand
	shape  *memberShape
}

// memberShape is members that are alike, for which the first one's demand stands.
type memberShape struct {
	*Demand
	loose bool
	// common names the claims that several members use.
	common []string
}

// joinLiveGang ties a pod of the cluster to its gang, if it has one.
func (c *claimFinder) joinLiveGang(ctx context.Context, d *Demand) error {
	key, isMember := gangs.KeyOf(d.Pod)
	bound := d.Pod.Spec.NodeName != ""
	if running, read := c.gangs.running[key]; !isMember || bound && read {
		d.gang = running
		return nil
	}
	pods, known, err := c.membersOf(ctx, key)
	if err != nil {
		return err
	}
	pods = append(slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == d.Pod.Name }), d.Pod)
	if err := c.joinGang(ctx, key, pods, !known, d); err != nil {
		return err
	}
	if bound {
		c.gangs.running[key] = d.gang
	}
	return nil
}

// joinTemplate ties the pods that a workload lacks to those of its gang that exist. A workload that wants
// none, such as a suspended Job, is judged with as many as the gang needs.
func (c *claimFinder) joinTemplate(ctx context.Context, d *Demand, wantsNone bool) error {
	key, isMember := gangs.KeyOf(d.Pod)
	if !isMember {
		return nil
	}
	pods, known, err := c.membersOf(ctx, key)
	if err != nil {
		return err
	}
	if wantsNone {
		declared, _, err := c.podGroupOf(ctx, key)
		if err != nil {
			return err
		}
		g := gangs.New(key, declared, append(slices.Clip(pods), d.Pod))
		d.replicas = max(1, min(gangs.MaxMembers, g.Needed()-len(g.Waiting)+1))
	}
	return c.joinGang(ctx, key, pods, !known, d)
}

// joinWrittenGangs ties the workloads of files to their gangs, whose only members they are.
func (c *claimFinder) joinWrittenGangs(ctx context.Context, workloads []*Demand) error {
	byKey := map[gangs.Key][]*Demand{}
	for _, d := range workloads {
		// How many pods a DaemonSet makes is not written.
		if key, isMember := gangs.KeyOf(d.Pod); isMember && d.replicas > 0 && d.Kind != "DaemonSet" {
			byKey[key] = append(byKey[key], d)
		}
	}
	for key, demands := range byKey {
		if err := c.joinGang(ctx, key, nil, false, demands...); err != nil {
			return err
		}
	}
	return nil
}

// joinGang makes a gang of the pods that exist, and of the replicas of those demands that are yet to be created.
func (c *claimFinder) joinGang(ctx context.Context, key gangs.Key, pods []*corev1.Pod, hidden bool, demands ...*Demand) error {
	gc, demandOf := &gangCase{hidden: hidden, scheduler: demands[0].scheduler()}, map[*corev1.Pod]*Demand{}
	for _, d := range demands {
		if d.gang, demandOf[d.Pod] = gc, d; d.Pod.UID != "" {
			continue
		}
		// The demand reports its own gates, which are not there for good.
		made := *d.Pod
		made.Spec.SchedulingGates, made.Spec.NodeName = nil, ""
		if made.Spec.SchedulerName = d.scheduler(); made.Spec.SchedulerName == "" {
			made.Spec.SchedulerName = kerfScheduler
		}
		for range d.replicas {
			replica := made
			pods, demandOf[&replica] = append(pods, &replica), d
		}
	}
	declared, known, err := c.podGroupOf(ctx, key)
	if err != nil {
		return err
	}
	if !known {
		all := gangs.New(key, nil, pods)
		declared = &gangs.Declaration{Min: len(all.Placed) + len(all.Waiting)}
		gc.unchecked = append(gc.unchecked, fmt.Sprintf("the PodGroup %s, which could not be read, so the gang counts as needing all its members", key.Name))
	}
	gc.Gang = gangs.New(key, declared, pods)
	if declared != nil && gc.Min == 0 && gc.Required == "" && gc.Obstacle() == "" {
		// Such a group asks nothing of the scheduler.
		for _, d := range demands {
			d.gang = nil
		}
		return nil
	}
	c.locate(ctx, gc)
	if hidden {
		gc.unchecked = append(gc.unchecked, "the other members of its gang, as the namespace's pods could not be read")
	}
	for _, pod := range gc.toSeat(demands[0]) {
		if demandOf[pod] == nil {
			if demandOf[pod], err = c.demandOf(ctx, "Pod", pod); err != nil {
				return err
			}
		}
		gc.members = append(gc.members, member{pod: pod, demand: demandOf[pod]})
	}
	return c.groupMembers(ctx, gc)
}

// locate lays out the gang's topology, and finds its placed members in it.
func (cl *Cluster) locate(ctx context.Context, gc *gangCase) {
	gc.summary = &Gang{Marker: gc.Kind, Name: gc.Name, Scheduler: gc.scheduler, Min: gc.Min, Placed: len(gc.Placed), Waiting: len(gc.Waiting), Required: gc.Required}
	switch cl.readLevels(ctx); {
	case !cl.NodesKnown:
		gc.Required, gc.unchecked = "", append(gc.unchecked, "its gang's topology, as no Nodes were read")
	case cl.gangs.levelsHidden:
		gc.unchecked = append(gc.unchecked, "the chart's topology.levels, as the controller could not be read, so the default ones count")
	}
	nodes, indexOf := make([]*corev1.Node, len(cl.AllNodes)), map[string]int{}
	for i, n := range cl.AllNodes {
		nodes[i], indexOf[n.Name] = n.Node, i
	}
	gc.topology = gangs.TopologyOf(gc.Levels(cl.gangs.levels), nodes)
	for _, pod := range gc.Placed {
		hasDevices := len(pod.Spec.ResourceClaims) > 0 || pod.Status.ExtendedResourceClaimStatus != nil || cl.asksForExtended(pod)
		if node, exists := indexOf[pod.Spec.NodeName]; exists && !gc.IsLoose(pod, hasDevices) {
			gc.near = append(gc.near, node)
		}
	}
	if len(gc.near) > 0 {
		gc.summary.Domain = domainOf(gc.topology.Around(gc.near...))
	}
}

// toSeat returns the members that must find room at once if a demand is to.
func (gc *gangCase) toSeat(d *Demand) []*corev1.Pod {
	switch exists := d.Pod.UID != ""; {
	case !d.needsNode() || gc.isIgnored() || gc.hidden || gc.Obstacle() != "":
		return nil
	case gc.Needed() > 0 || !exists:
		return gc.Ready()
	case gc.Required != "":
		return []*corev1.Pod{d.Pod}
	}
	return nil
}

func (gc *gangCase) lacksMembers() bool {
	return !gc.isIgnored() && !gc.hidden && len(gc.Waiting) < gc.Needed()
}

// groupMembers gives each member its shape.
func (cl *Cluster) groupMembers(ctx context.Context, gc *gangCase) error {
	if len(gc.members) == 0 {
		return nil
	}
	users := map[string]int{}
	for _, m := range gc.members {
		for _, c := range m.demand.Pending {
			if c.shared != nil {
				users[c.shared.Name]++
			}
		}
	}
	shapes := map[string]*memberShape{}
	for i, m := range gc.members {
		if i > 0 && gc.members[i-1].demand == m.demand {
			gc.members[i].shape = gc.members[i-1].shape
			continue
		}
		var common, held []string
		for _, c := range m.demand.Pending {
			if c.shared != nil && users[c.shared.Name] > 1 {
				common = append(common, c.shared.Name)
			}
		}
		for _, c := range m.demand.heldClaims {
			held = append(held, c.Name)
		}
		likeness := fmt.Sprint(gangs.Likeness(m.pod, m.demand.Pending.specs()), common, held, m.demand.Invalid)
		if shapes[likeness] == nil {
			shapes[likeness] = &memberShape{Demand: m.demand, loose: gc.IsLoose(m.pod, m.demand.asksForDevices()), common: common}
			gc.shapes = append(gc.shapes, shapes[likeness])
			for _, name := range common {
				gc.unchecked = append(gc.unchecked, fmt.Sprintf("whether the members that share the claim %s all have room where it is allocated", name))
			}
			if err := cl.findGPUQuotas(ctx, m.demand); err != nil {
				return err
			}
		}
		gc.members[i].shape = shapes[likeness]
	}
	return cl.readPods(ctx)
}

// ownClaims are those that each member of the shape has to itself.
func (s *memberShape) ownClaims() Claims {
	return slices.DeleteFunc(slices.Clone(s.Pending), func(c Claim) bool { return c.shared != nil && slices.Contains(s.common, c.shared.Name) })
}

// asksForExtended says whether a container asks for a resource that a class serves.
func (cl *Cluster) asksForExtended(pod *corev1.Pod) bool {
	for name, amount := range fleet.PodRequests(pod) {
		if !amount.IsZero() && cl.extended[name] != nil {
			return true
		}
	}
	return false
}
