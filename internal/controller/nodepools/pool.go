package nodepools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/controller/policy"
	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// pool is a GPUNodePool, whose status the round changes in place.
type pool struct {
	*v1alpha1.GPUNodePool
	before v1alpha1.GPUNodePoolStatus
	nodes  []*node
	// requests are the stand-ins whose nodes offer no GPUs yet, the oldest first.
	requests []*corev1.Pod
	// guards are the stand-ins that are done, unless a gang waits on their nodes for more.
	guards []*corev1.Pod
	// template is nil if fault is set.
	*template
	fault error
}

// template is a pool's next node.
type template struct {
	// inputs are what it was made from.
	inputs templateInputs
	// zones starts with the empty name, for any zone that is not known. There is a node for each.
	zones  []string
	inZone []*corev1.Node

	allocatable corev1.ResourceList
	offerings   []supply.Offering
	machine     *fleet.Machine
	empty       *placement.Node
}

type templateInputs struct {
	Spec     v1alpha1.GPUNodePoolSpec
	Seen     *v1alpha1.SeenNode
	Policies []v1alpha1.GPUPolicySpec
}

// plenty stands for what a pool has not declared, and no node has shown.
var plenty = corev1.ResourceList{
	corev1.ResourceCPU:              resource.MustParse("1M"),
	corev1.ResourceMemory:           resource.MustParse("1Pi"),
	corev1.ResourceEphemeralStorage: resource.MustParse("1Pi"),
}

func (s *round) readPools(ctx context.Context, objects []v1alpha1.GPUNodePool) error {
	slices.SortFunc(objects, func(a, b v1alpha1.GPUNodePool) int { return cmp.Compare(a.Name, b.Name) })
	for i := range objects {
		s.pools = append(s.pools, &pool{GPUNodePool: &objects[i], before: *objects[i].Status.DeepCopy()})
		objects[i].Status.LastFailure = cmp.Or(s.failures[objects[i].UID], objects[i].Status.LastFailure)
	}
	var policies v1alpha1.GPUPolicyList
	if err := errors.Join(s.readNodes(ctx), s.client.List(ctx, &policies, client.UnsafeDisableDeepCopy)); err != nil {
		return err
	}
	slices.SortFunc(policies.Items, func(a, b v1alpha1.GPUPolicy) int { return cmp.Compare(a.Name, b.Name) })
	templates := map[string]*template{}
	for _, p := range s.pools {
		if err := s.learn(ctx, p); err != nil {
			return fmt.Errorf("learn from a node of %s: %w", p.Name, err)
		}
		if p.fault = s.check(p); p.fault != nil {
			continue
		}
		if p.template, p.fault = s.templateOf(ctx, p, policies.Items); p.fault == nil {
			templates[p.Name] = p.template
		}
	}
	for name := range s.templates {
		if templates[name] == nil {
			s.fleet.SetPool(machineName(name), nil)
		}
	}
	s.templates = templates
	return nil
}

// machineName is no node's.
func machineName(pool string) string { return "pool/" + pool }

// GPUsOf returns the GPUs of a pool's next node.
func GPUsOf(pool *v1alpha1.GPUNodePool) ([]supply.Offering, error) {
	switch {
	case stillHolds(pool):
		return supply.Recall(pool.Status.Seen.GPUs), nil
	case pool.Spec.GPUs != nil:
		return supply.Declared(*pool.Spec.GPUs)
	}
	return nil, errors.New("no node of the pool has offered GPUs yet; set spec.gpus, or start one node for Kerf to learn from")
}

func (s *round) templateOf(ctx context.Context, p *pool, policies []v1alpha1.GPUPolicy) (*template, error) {
	inputs := templateInputs{Spec: p.Spec, Seen: p.Status.Seen}
	for _, each := range policies {
		inputs.Policies = append(inputs.Policies, each.Spec)
	}
	if known := s.templates[p.Name]; known != nil && equality.Semantic.DeepEqual(known.inputs, inputs) {
		return known, nil
	}
	offerings, err := GPUsOf(p.GPUNodePool)
	if err != nil {
		return nil, err
	}
	t := newTemplate(inputs)
	t.offerings = offerings
	governed := policy.Node{Labels: t.inZone[0].Labels}
	for i := range offerings {
		whole := offerings[i].Whole()
		governed.GPUs = append(governed.GPUs, v1alpha1.GPUStatus{Attributes: whole.Attributes, Memory: whole.Capacity["memory"].Value})
	}
	for i, plan := range s.Policies(policies).Plan(ctx, governed) {
		o := &offerings[i]
		o.Policy = supply.PolicyOf(plan.GPUSettings)
		o.Policy.Ready = o.GPU.Arrange(supply.ReadyProfiles(plan.GPUSettings, o.GPU), nil)
	}
	name := machineName(p.Name)
	s.fleet.SetPool(name, supply.Slices(supply.Pool(offerings, s.Overlap), s.Driver, name))
	if t.machine = s.fleet.Machine(name); len(t.machine.GPUs()) == 0 {
		return nil, errors.New(cmp.Or(t.machine.Unreadable, "a GPUPolicy leaves its nodes nothing to offer; change that policy"))
	}
	total := fleet.ResourcesOf(t.allocatable)
	t.empty = t.machine.Node(total, total)
	return t, nil
}

func newTemplate(inputs templateInputs) *template {
	spec, seen := inputs.Spec, cmp.Or(inputs.Seen, &v1alpha1.SeenNode{})
	t := &template{inputs: inputs, zones: []string{""}, allocatable: maps.Clone(plenty)}
	maps.Copy(t.allocatable, spec.Allocatable)
	maps.Copy(t.allocatable, seen.Allocatable)
	common := labels.Set{corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"}
	for _, more := range []labels.Set{spec.Labels, seen.Labels, spec.NodeSelector} {
		maps.Copy(common, more)
	}
	if !common.Has(corev1.LabelTopologyZone) {
		if t.zones = append(t.zones, spec.Zones...); len(spec.Zones) == 0 {
			t.zones = append(t.zones, seen.Zones...)
		}
	}
	for _, zone := range t.zones {
		n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: maps.Clone(common)}, Spec: corev1.NodeSpec{Taints: slices.Concat(spec.Taints, seen.Taints)}}
		if zone != "" {
			n.Labels[corev1.LabelTopologyZone] = zone
		}
		t.inZone = append(t.inZone, n)
	}
	return t
}

// zonesWhere picks zones by their names.
func (t *template) zonesWhere(wanted func(zone string) bool) (zones grow.Zones) {
	for i, zone := range t.zones {
		if wanted(zone) {
			zones |= 1 << i
		}
	}
	return zones
}

// zoneNames also names the one zone that a pool's labels fix.
func (t *template) zoneNames() (names []string) {
	for _, n := range t.inZone {
		names = append(names, n.Labels[corev1.LabelTopologyZone])
	}
	return names
}

// zoneOf is the zone of one of the pool's nodes.
func (t *template) zoneOf(n *node) grow.Zones {
	return 1 << max(0, slices.Index(t.zones, n.Labels[corev1.LabelTopologyZone]))
}

func (p *pool) launchTimeout() time.Duration {
	return cmp.Or(p.Spec.LaunchTimeout, &metav1.Duration{Duration: 15 * time.Minute}).Duration
}

// openZones are those that no failed launch has set aside.
func (p *pool) openZones(now time.Time) grow.Zones {
	failure := p.Status.LastFailure
	return p.zonesWhere(func(zone string) bool {
		return failure == nil || now.Sub(failure.At.Time) >= asideTime || len(failure.Zones) > 0 && !slices.Contains(failure.Zones, zone)
	})
}

// room is how many more nodes may be requested. One that is still starting has, or will take, a stand-in.
func (p *pool) room() int {
	if p.Spec.MaxNodes == nil {
		return math.MaxInt32
	}
	room := int(*p.Spec.MaxNodes) - len(p.requests)
	for _, n := range p.nodes {
		if n.stage != starting {
			room--
		}
	}
	return max(0, room)
}

// prices gives a pool without a price the others' mean for its GPU memory.
func prices(pools []*pool) (prices []float64) {
	var price, pricedMemory float64
	for _, p := range pools {
		if p.Spec.Price != nil {
			price, pricedMemory = price+*p.Spec.Price, pricedMemory+p.gpuMemory()
		}
	}
	if price == 0 {
		price, pricedMemory = 1, 1<<30
	}
	for _, p := range pools {
		prices = append(prices, *cmp.Or(p.Spec.Price, new(p.gpuMemory()*price/pricedMemory)))
	}
	return prices
}

func (t *template) gpuMemory() (bytes float64) {
	for _, offering := range t.offerings {
		bytes += float64(max(1, offering.GPU.MemoryBytes))
	}
	return bytes
}
