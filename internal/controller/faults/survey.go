package faults

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

// Evictions halt once this part of the cluster's GPUs has failed, and at least this many.
// They are the figures by which Kubernetes' node lifecycle controller judges a zone.
const (
	haltPercent = 55
	haltCount   = 3
)

// survey is what the plugins' reports and the policies come to.
type survey struct {
	gpus, failed int
	// halted is false in a cluster in which no policy evicts.
	halted bool
	// emptying has the UUIDs of the GPUs that pods are to leave, and stranded their claims.
	emptying sets.Set[string]
	stranded map[claimKey][]fault
}

type claimKey struct {
	node string
	v1alpha1.ClaimReference
}

// fault is a failure that reaches one of a claim's devices.
type fault struct {
	*v1alpha1.GPUFailure
	device string
}

func surveyOf(nodes []v1alpha1.GPUNode, policies []v1alpha1.GPUPolicy) survey {
	s := survey{emptying: sets.New[string](), stranded: map[claimKey][]fault{}}
	evicting := sets.New[string]()
	for _, policy := range policies {
		if policy.Spec.OnFault == v1alpha1.OnFaultEvict {
			evicting.Insert(policy.Name)
		}
	}
	for i := range nodes {
		s.count(&nodes[i].Status)
	}
	if s.halted = len(evicting) > 0 && s.failed >= haltCount && 100*s.failed >= haltPercent*s.gpus; !s.halted {
		for i := range nodes {
			s.addStranded(&nodes[i], evicting)
		}
	}
	return s
}

func (s *survey) count(status *v1alpha1.GPUNodeStatus) {
	s.gpus += len(status.GPUs)
	for i, failure := range status.Failures {
		if slices.ContainsFunc(status.Failures[:i], func(f v1alpha1.GPUFailure) bool { return f.UUID == failure.UUID }) {
			continue
		}
		s.failed++
		if !slices.ContainsFunc(status.GPUs, func(g v1alpha1.GPUStatus) bool { return g.UUID == failure.UUID }) {
			s.gpus++
		}
	}
}

// addStranded goes by what a GPU's policy says now, since the plan of a vanished GPU is not renewed.
func (s *survey) addStranded(node *v1alpha1.GPUNode, evicting sets.Set[string]) {
	for i := range node.Status.Failures {
		failure := &node.Status.Failures[i]
		if !slices.ContainsFunc(node.Spec.GPUs, func(p v1alpha1.GPUPlan) bool { return p.UUID == failure.UUID && evicting.Has(p.Policy) }) {
			continue
		}
		s.emptying.Insert(failure.UUID)
		for _, holder := range failure.Holders {
			key := claimKey{node.Name, holder.ClaimReference}
			s.stranded[key] = append(s.stranded[key], fault{failure, holder.Device})
		}
	}
}
