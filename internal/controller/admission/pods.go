package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/fleet"
	"github.com/kerf-gpu/kerf/internal/fleet/rules"
)

// checkPod refuses a new pod that names its node, if it would get no GPU there.
func (v validator) checkPod(ctx context.Context, pod *corev1.Pod) error {
	// Refusing a mirror pod would not stop its static pod.
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; mirror || pod.Spec.NodeName == "" {
		return nil
	}
	classes := v.classes(ctx)
	if err := v.checkResources(ctx, pod, classes); err != nil {
		return err
	}
	for _, entry := range pod.Spec.ResourceClaims {
		if err := v.checkPodClaim(ctx, pod, entry, rules.LookupIn(v.driver, classes)); err != nil {
			return err
		}
	}
	return nil
}

// checkResources refuses extended resources that only the scheduler can grant. The
// kubelet ignores a resource that its node lacks, and would start the pod without it.
func (v validator) checkResources(ctx context.Context, pod *corev1.Pod, classes fleet.Classes) error {
	requests, extended := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}), classes.Extended()
	maps.DeleteFunc(requests, func(name corev1.ResourceName, amount resource.Quantity) bool {
		// Before 1.36, the API server drops these names from the classes.
		ours := name == "nvidia.com/gpu" || name == "nvidia.com/gpu.shared" || strings.HasPrefix(string(name), "nvidia.com/mig-")
		if class := extended[name]; class != nil && !ours {
			_, ours = rules.LookupIn(v.driver, classes)(class.Name)
		}
		return !ours || amount.IsZero()
	})
	if len(requests) == 0 {
		return nil
	}
	var node corev1.Node
	if err := v.live.Get(ctx, client.ObjectKey{Name: pod.Spec.NodeName}, &node); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("see whether a device plugin serves node %s: %w; try again, or use a nodeSelector in place of nodeName", pod.Spec.NodeName, err)
	}
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if byPlugin := node.Status.Allocatable[name]; !byPlugin.IsZero() {
			continue
		}
		err := rules.Unscheduled(pod.Spec.NodeName, string(name))
		if extended[name] == nil {
			return fmt.Errorf("%w; no DeviceClass serves that resource in this cluster, so also ask with a ResourceClaimTemplate", err)
		}
		return err
	}
	return nil
}

// checkPodClaim admits what it cannot read, such as a template that is applied after its pod.
func (v validator) checkPodClaim(ctx context.Context, pod *corev1.Pod, entry corev1.PodResourceClaim, lookup rules.Lookup) error {
	var (
		claim    resourceapi.ResourceClaim
		template resourceapi.ResourceClaimTemplate
	)
	read := func(name *string, into client.Object) bool {
		return name != nil && v.live.Get(ctx, client.ObjectKey{Namespace: pod.Namespace, Name: *name}, into) == nil
	}
	switch {
	case read(entry.ResourceClaimName, &claim):
		if claim.Status.Allocation != nil {
			return rules.CheckPinned(v.driver, pod.Spec.NodeName, &claim)
		}
		if rules.Concerns(lookup, claim.Spec.Devices) {
			return rules.Unscheduled(pod.Spec.NodeName, claim.Name)
		}
	// The members of a PodGroup may share a claim that is allocated already.
	case pod.Spec.SchedulingGroup == nil && read(entry.ResourceClaimTemplateName, &template):
		if rules.Concerns(lookup, template.Spec.Spec.Devices) {
			return rules.Unscheduled(pod.Spec.NodeName, template.Name)
		}
	}
	return nil
}
