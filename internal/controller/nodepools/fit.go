package nodepools

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/placement"
	"github.com/kerf-gpu/kerf/internal/placement/grow"
)

// selectorTime is what one namespace's new selectors may take of a round.
const selectorTime = 500 * time.Millisecond

// shape is what like pods need, and how each pool would serve them.
type shape struct {
	sample   *pod
	requests []*placement.Request
	alone    bool
	// fault is set if no pool was tried.
	fault error
	fits  []fit
}

// fit is a pod on a pool's next node.
type fit struct {
	zones   grow.Zones
	charges []fleet.Charge
	// refusal is set if there are no zones.
	refusal string
}

// AsksForGPUs says whether a claim would take devices of the driver from others.
func AsksForGPUs(claim resourceapi.DeviceClaim, classes fleet.Classes, driver string) bool {
	for _, request := range claim.Requests {
		for _, exact := range fleet.AlternativesOf(request) {
			class := classes[exact.DeviceClassName]
			if class != nil && !ptr.Deref(exact.AdminAccess, false) && slices.ContainsFunc(class.Spec.Selectors, func(s resourceapi.DeviceSelector) bool {
				return s.CEL != nil && strings.Contains(s.CEL.Expression, driver)
			}) {
				return true
			}
		}
	}
	return false
}

// shapeOf goes by a pod's GPUs. It assumes that a node meets further constraints, and has other drivers' devices.
func (s *planning) shapeOf(p *pod) *shape {
	if known := s.shapes[p.shape]; known != nil {
		return known
	}
	sh, namespace, start := &shape{sample: p}, p.object.Namespace, time.Now()
	s.shapes[p.shape] = sh
	s.fleet.GiveUp = func() bool { return s.spent[namespace]+time.Since(start) > selectorTime }
	defer func() { s.fleet.GiveUp, s.spent[namespace] = nil, s.spent[namespace]+time.Since(start) }()

	var claims []resourceapi.DeviceClaim
	claims, sh.alone = judgeable(p.claims)
	options, err := s.fleet.Options(claims, s.classes)
	if err != nil {
		// The fleet keeps what it has worked out, so the next round gets further.
		s.partial = s.partial || errors.Is(err, fleet.OutOfTime)
		sh.fault = err
		return sh
	}
	for _, r := range options.Requests {
		r.Resources = fleet.ResourcesOf(p.requests)
	}
	sh.requests = options.Requests
	for _, in := range s.usable {
		sh.fits = append(sh.fits, s.fitOn(in.template, sh))
	}
	return sh
}

// judgeable leaves out admin access, which takes no room, and reads a request for all devices as one for a whole node.
func judgeable(claims []resourceapi.DeviceClaim) (simple []resourceapi.DeviceClaim, alone bool) {
	for _, original := range claims {
		claim := original.DeepCopy()
		claim.Requests = slices.DeleteFunc(claim.Requests, func(r resourceapi.DeviceRequest) bool {
			return r.Exactly != nil && ptr.Deref(r.Exactly.AdminAccess, false)
		})
		for _, r := range claim.Requests {
			if r.Exactly != nil && r.Exactly.AllocationMode == resourceapi.DeviceAllocationModeAll {
				r.Exactly.AllocationMode, r.Exactly.Count, alone = resourceapi.DeviceAllocationModeExactCount, 1, true
			}
			for i := range r.FirstAvailable {
				if sub := &r.FirstAvailable[i]; sub.AllocationMode == resourceapi.DeviceAllocationModeAll {
					sub.AllocationMode, sub.Count, alone = resourceapi.DeviceAllocationModeExactCount, 1, true
				}
			}
		}
		if len(claim.Requests) > 0 {
			simple = append(simple, *claim)
		}
	}
	return simple, alone
}

func (s *planning) fitOn(t *template, sh *shape) (f fit) {
	p := sh.sample
	for _, name := range slices.Sorted(maps.Keys(p.requests)) {
		if asked, has := p.requests[name], t.allocatable[name]; asked.Cmp(has) > 0 && !slices.Contains(p.extended, name) {
			return fit{refusal: fmt.Sprintf("has %s of %s, and the pod asks for %s", has.String(), name, asked.String())}
		}
	}
	r, picks := placement.FirstOn(t.empty, sh.requests, s.mix)
	if r == nil {
		return fit{refusal: fmt.Sprintf("has %s, which cannot give %s", products(t.offerings), fleet.Describe(sh.requests[0]))}
	}
	for i, n := range t.inZone {
		if refusal := p.refusalBy(n); refusal == "" {
			f.zones |= 1 << i
		} else {
			f.refusal = refusal
		}
	}
	f.charges = t.machine.Charges(picks)
	if sh.alone {
		f.charges = []fleet.Charge{{Model: f.charges[0].Model, GPUs: float64(len(t.empty.GPUs))}}
	}
	return f
}

// refusalBy is empty if the node's labels and taints suit the pod.
func (p *pod) refusalBy(n *corev1.Node) string {
	for _, key := range slices.Sorted(maps.Keys(p.object.Spec.NodeSelector)) {
		if value := p.object.Spec.NodeSelector[key]; n.Labels[key] != value {
			return "is not known to have the label " + key + "=" + value
		}
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(p.object).Match(n); !matches {
		return "is not known to have the labels of the pod's node affinity"
	}
	forbids := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	if taint, found := schedulinghelper.FindMatchingUntoleratedTaint(klog.Background(), n.Spec.Taints, p.object.Spec.Tolerations, forbids, true); found {
		return "has the taint " + taint.ToString() + ", which the pod does not tolerate"
	}
	for _, where := range p.volumes {
		if matches, _ := schedulinghelper.MatchNodeSelectorTerms(n, where); !matches {
			return "is not known to be where the pod's volumes are"
		}
	}
	return ""
}

// apart says that two pods cannot share a node.
func apart(a, b *corev1.Pod) bool {
	return repels(a, b) || repels(b, a) || slices.ContainsFunc(a.Spec.Containers[0].Ports, func(port corev1.ContainerPort) bool {
		return slices.Contains(b.Spec.Containers[0].Ports, port)
	})
}

func repels(pod, other *corev1.Pod) bool {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return false
	}
	return slices.ContainsFunc(pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution, func(term corev1.PodAffinityTerm) bool {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		inScope := term.NamespaceSelector != nil || slices.Contains(term.Namespaces, other.Namespace) || len(term.Namespaces) == 0 && pod.Namespace == other.Namespace
		return err == nil && inScope && term.TopologyKey == corev1.LabelHostname && selector.Matches(labels.Set(other.Labels))
	})
}
