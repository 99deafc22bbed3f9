package packing

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/gangs"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
)

// memberShape is what like members ask of a node.
type memberShape struct {
	sample fwk.PodInfo
	demand
	options *fleet.Options
	// unjudged says that only upstream can judge their devices.
	unjudged, loose bool

	// filtering is the default filters' state for the sample, and allocating upstream's, which is made on first use.
	filtering, allocating fwk.CycleState
	// allowed is by node. refusal is the filters' reason against the first node with GPUs that they rule out.
	allowed []bool
	refusal string
}

// readShapes gives each member its shape. The pod whose turn it is stands for its own, so that a new plan suits it.
func (pl *planning) readShapes(pod *corev1.Pod, demands map[*corev1.Pod]demand) error {
	byLikeness := map[string]*memberShape{}
	others := slices.DeleteFunc(slices.Clone(pl.members), func(member *corev1.Pod) bool { return member.UID == pod.UID })
	own := slices.DeleteFunc(slices.Clone(pl.members), func(member *corev1.Pod) bool { return member.UID != pod.UID })
	for _, member := range slices.Concat(own, others) {
		d := demands[member]
		likeness := fmt.Sprint(gangs.Likeness(member, d.Claims), pl.plugin.whereVolumesAre(member), d.heldUIDs)
		if byLikeness[likeness] == nil {
			shape, err := pl.newShape(member, d)
			if err != nil {
				return err
			}
			byLikeness[likeness] = shape
		}
		pl.shapeOf[member.UID] = byLikeness[likeness]
	}
	// An elastic gang starts with its first members, and can seldom do without its launcher.
	slices.SortStableFunc(pl.members, func(a, b *corev1.Pod) int { return min(1, len(demands[a].Claims)) - min(1, len(demands[b].Claims)) })
	return nil
}

// whereVolumesAre is equal for pods whose volumes allow the same nodes.
func (p *Plugin) whereVolumesAre(pod *corev1.Pod) (places []string) {
	core := p.handle.SharedInformerFactory().Core().V1()
	for _, volume := range pod.Spec.Volumes {
		name := ptr.Deref(volume.PersistentVolumeClaim, corev1.PersistentVolumeClaimVolumeSource{}).ClaimName
		if volume.Ephemeral != nil {
			name = ephemeral.VolumeClaimName(pod, &volume)
		}
		if name == "" {
			continue
		}
		if claim, err := core.PersistentVolumeClaims().Lister().PersistentVolumeClaims(pod.Namespace).Get(name); err != nil {
			places = append(places, "missing")
		} else if bound, err := core.PersistentVolumes().Lister().Get(claim.Spec.VolumeName); err != nil {
			places = append(places, "class "+ptr.Deref(claim.Spec.StorageClassName, ""))
		} else {
			places = append(places, bound.Spec.NodeAffinity.String())
		}
	}
	return places
}

func (pl *planning) newShape(member *corev1.Pod, d demand) (*memberShape, error) {
	p := pl.plugin
	s := &memberShape{demand: d, loose: pl.gang.IsLoose(member, len(d.Claims)+len(d.heldUIDs) > 0), filtering: framework.NewCycleState()}
	var unjudged fleet.Unjudged
	var err error
	if s.options, unjudged, err = p.optionsFor(d, true); errors.Is(err, fleet.TooCostly) || errors.Is(err, fleet.OutOfTime) {
		return nil, planRefusal(fmt.Sprintf("member %s is %s", member.Name, fleet.CostlySelectors))
	} else if err != nil {
		return nil, err
	}
	s.unjudged = unjudged != ""
	s.options.GiveUpWhen(pl.givesUp)

	sample := member
	if awaitsFellow(member, pl.gang) {
		sample = member.DeepCopy()
		sample.Spec.Affinity.PodAffinity = nil
	}
	s.sample, _ = framework.NewPodInfo(sample) // The filters refuse a term that cannot be parsed.
	named, status, _ := p.filters.RunPreFilterPlugins(pl.ctx, s.filtering, sample)
	if !status.IsSuccess() {
		return nil, planRefusal(fmt.Sprintf("member %s can run nowhere: %s", member.Name, status.Message()))
	}
	// The sample stands for members with other volumes, and would be in its own way.
	s.filtering.SetSkipFilterPlugins(s.filtering.GetSkipFilterPlugins().Insert(names.VolumeRestrictions))
	s.allowed = make([]bool, len(pl.nodes))
	for i, node := range pl.nodes {
		if pl.givesUp() {
			break
		}
		if !named.AllNodes() && !named.NodeNames.Has(node.name) {
			continue
		}
		status := p.filters.RunFilterPlugins(pl.ctx, s.filtering, sample, node.info)
		if s.allowed[i] = status.IsSuccess() || status.Code() == fwk.Unschedulable; !s.allowed[i] && s.refusal == "" && (s.loose || len(node.node.GPUs) > 0) {
			s.refusal = status.Message()
		}
	}
	return s, nil
}

// isOpaque says that a node's devices are not for placement to judge.
func (s *memberShape) isOpaque(c *candidate) bool {
	return len(s.Claims)+len(s.heldUIDs) > 0 && (s.unjudged || c.machine.Unreadable != "" || s.isServedByDevicePlugin(c))
}

func (s *memberShape) isServedByDevicePlugin(c *candidate) bool {
	return slices.ContainsFunc(s.Extended, func(name corev1.ResourceName) bool { return c.info.GetAllocatable().GetScalarResources()[name] > 0 })
}

// forPlacement leaves count members only the devices of which their quotas have room for that many.
func (pl *planning) forPlacement(s *memberShape, count int) gang.Shape {
	shape := gang.Shape{
		Count: count, Requests: s.options.Requests, Loose: s.loose,
		Allows: func(node int) bool { return s.allowed[node] },
		Opaque: func(node int) bool { return s.isOpaque(pl.nodes[node]) },
	}
	if accounts := pl.accounts; accounts != nil && len(accounts.own) > 0 {
		shape.Requests = make([]*placement.Request, len(s.options.Requests))
		for i, r := range s.options.Requests {
			shape.Requests[i] = pl.plugin.fleet.Affordable(r, func(each fleet.Charge) bool {
				return accounts.allows(fleet.Charge{Model: each.Model, GPUs: each.GPUs * float64(count)})
			})
		}
	}
	return shape
}
