package explain

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kerf-gpu/kerf/internal/fleet"
)

// What pods and claims are charged follows pkg/quota/v1/evaluator/core of
// k8s.io/kubernetes, which cannot be imported.

const claimCount = "count/resourceclaims.resource.k8s.io"

func podCharge(pod *corev1.Pod) corev1.ResourceList {
	charge := corev1.ResourceList{corev1.ResourcePods: one(), "count/pods": one()}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if charge[corev1.DefaultResourceRequestsPrefix+name] = amount; !strings.Contains(string(name), "/") {
			charge[name] = amount
		}
	}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			charge["limits."+name] = amount
		}
	}
	return charge
}

// deviceCharge counts the worst case of each request, under each name that its class has.
func (cl *Cluster) deviceCharge(c resourceapi.DeviceClaim) corev1.ResourceList {
	charge := corev1.ResourceList{}
	for _, request := range c.Requests {
		most := map[string]int64{}
		for _, a := range fleet.AlternativesOf(request) {
			if a.AllocationMode == resourceapi.DeviceAllocationModeAll {
				a.Count = resourceapi.AllocationResultsMaxSize
			}
			most[a.DeviceClassName] = max(most[a.DeviceClassName], a.Count)
		}
		for name, count := range most {
			amount := *resource.NewQuantity(count, resource.DecimalSI)
			part := corev1.ResourceList{corev1.ResourceName(name + corev1.ResourceClaimsPerClass): amount}
			if class := cl.Classes[name]; class != nil && class.Spec.ExtendedResourceName != nil {
				part[corev1.ResourceName(corev1.ResourceImplicitExtendedClaimsPerClass+name)] = amount
				part[corev1.DefaultResourceRequestsPrefix+ResourceOf(class)] = amount
			}
			charge = plus(charge, part)
		}
	}
	return charge
}

// claimsCharge is for those of a pod's claims that do not exist yet. Its extended
// resources make one claim, which is not charged again for what the pod is.
func (cl *Cluster) claimsCharge(cs Claims) corev1.ResourceList {
	own, extended := corev1.ResourceList{}, corev1.ResourceList{}
	for _, c := range cs {
		charge := cl.deviceCharge(c.DeviceClaim)
		if c.Extended {
			delete(charge, corev1.ResourceName(corev1.DefaultResourceRequestsPrefix+c.Name))
			extended = plus(extended, charge)
			extended[claimCount] = one()
		} else {
			own = plus(own, charge, corev1.ResourceList{claimCount: one()})
		}
	}
	return plus(own, extended)
}

func scopesOf(quota *corev1.ResourceQuota) (scopes []corev1.ScopedResourceSelectorRequirement) {
	for _, scope := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return scopes
}

// inScope is false for a scope that it does not know. A dry run still applies that to one pod.
func inScope(pod *corev1.Pod, scope corev1.ScopedResourceSelectorRequirement) bool {
	switch class := pod.Spec.PriorityClassName; scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating:
		return (pod.Spec.ActiveDeadlineSeconds != nil) == (scope.ScopeName == corev1.ResourceQuotaScopeTerminating)
	case corev1.ResourceQuotaScopeBestEffort, corev1.ResourceQuotaScopeNotBestEffort:
		requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{ExcludeOverhead: true})
		return (requests.Cpu().IsZero() && requests.Memory().IsZero()) == (scope.ScopeName == corev1.ResourceQuotaScopeBestEffort)
	case corev1.ResourceQuotaScopePriorityClass:
		switch scope.Operator {
		case corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn:
			return slices.Contains(scope.Values, class) == (scope.Operator == corev1.ScopeSelectorOpIn)
		default:
			return (class != "") == (scope.Operator == corev1.ScopeSelectorOpExists)
		}
	}
	return false
}
