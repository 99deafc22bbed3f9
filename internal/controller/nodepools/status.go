package nodepools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
)

func (s *round) writeStatus(ctx context.Context) (err error) {
	for _, p := range s.pools {
		p.Status.Nodes, p.Status.Requested, p.Status.Products = int32(len(p.nodes)), int32(len(p.requests)), ""
		if p.fault == nil {
			p.Status.Products = products(p.offerings)
		} else {
			p.Status.Pods = 0
		}
		reason, message := s.readiness(p)
		p.setCondition(v1alpha1.PoolReady, reason, message)
		reason, message = p.consistency()
		p.setCondition(v1alpha1.PoolConsistent, reason, message)
		if equality.Semantic.DeepEqual(p.before, p.Status) {
			continue
		}
		// After a conflict the next round has the newer object.
		if failure := s.client.Status().Update(ctx, p.DeepCopy()); failure != nil && !apierrors.IsConflict(failure) && !apierrors.IsNotFound(failure) {
			err = errors.Join(err, fmt.Errorf("write the status of %s: %w", p.Name, failure))
		}
	}
	return err
}

// setCondition makes it true if there is no reason against it.
func (p *pool) setCondition(kind, reason, message string) {
	condition := metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message, ObservedGeneration: p.Generation}
	if reason == "" {
		condition.Status, condition.Reason = metav1.ConditionTrue, kind
	}
	meta.SetStatusCondition(&p.Status.Conditions, condition)
}

func (s *round) readiness(p *pool) (reason, message string) {
	switch {
	case p.fault != nil:
		return "NoTemplate", p.fault.Error()
	case p.openZones(s.at) == 0:
		return "LaunchFailed", p.Status.LastFailure.Message
	case p.room() == 0:
		return "AtMaxNodes", "the pool is at its maxNodes; raise that for more"
	}
	return "", ""
}

// cloudGPULabels make Cluster Autoscaler wait for an allocatable GPU, which a node under DRA never has.
var cloudGPULabels = []string{"k8s.amazonaws.com/accelerator", "kubernetes.azure.com/accelerator", "cluster-api/accelerator", "cloud.google.com/gke-accelerator"}

func (p *pool) consistency() (reason, message string) {
	// The first is for GKE's own autoscaler, and the second for the one that is public.
	const gkeExemption, gceExemption = "cloud.google.com/gke-nvidia-gpu-dra-driver", "cloud.google.com/gke-gpu-dra-driver"
	for _, n := range p.nodes {
		if n.offers && p.fault == nil && (len(n.gpus) != len(p.offerings) || n.gpus[0].ProductName() != p.offerings[0].GPU.ProductName) {
			return "MixedNodes", fmt.Sprintf("the node %s has other GPUs than %s; narrow nodeSelector to one instance type, or mend that node", n.Name, p.Status.Products)
		}
		i := slices.IndexFunc(cloudGPULabels, func(key string) bool { return n.Labels[key] != "" })
		if p.Spec.Autoscaler == v1alpha1.ClusterAutoscaler && i >= 0 && n.Labels[gkeExemption] != "true" && n.Labels[gceExemption] != "true" {
			return "CloudGPULabel", fmt.Sprintf("Cluster Autoscaler counts the node %s as unready, for its label %s; take that off the node group, or on GKE add %s=true", n.Name, cloudGPULabels[i], gkeExemption)
		}
	}
	if p.Spec.GPUs != nil && p.Status.Seen != nil && p.fault == nil {
		if declared, err := supply.Declared(*p.Spec.GPUs); err == nil && (len(declared) != len(p.offerings) || declared[0].GPU.Architecture != "" && declared[0].GPU.Architecture != p.offerings[0].GPU.Architecture) {
			return "OtherGPUs", fmt.Sprintf("spec.gpus says %s, but the node %s had %s; correct or remove spec.gpus", products(declared), p.Status.Seen.Name, p.Status.Products)
		}
	}
	return "", ""
}

func products(offerings []supply.Offering) string {
	var names, parts []string
	counts := map[string]int{}
	for _, offering := range offerings {
		if counts[offering.GPU.ProductName]++; counts[offering.GPU.ProductName] == 1 {
			names = append(names, offering.GPU.ProductName)
		}
	}
	for _, name := range names {
		parts = append(parts, fmt.Sprintf("%dx %s", counts[name], name))
	}
	return strings.Join(parts, ", ")
}
