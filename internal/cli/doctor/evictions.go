package doctor

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

func readPolicies(ctx context.Context, client kubernetes.Interface) ([]v1alpha1.GPUPolicy, error) {
	var all v1alpha1.GPUPolicyList
	if err := snapshot.GetKerf(ctx, client, &all, "gpupolicies"); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list GPUPolicies: %w", err)
	}
	return all.Items, nil
}

func checkEvictions(c *cluster, check *Check) string {
	check.couldRead(c.policies.err)
	for _, policy := range c.policies.value {
		if halt := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.PolicyEvictionsHalted); halt != nil && halt.Status == metav1.ConditionTrue {
			check.add(Finding{
				Severity: Problem, Reason: "EvictionsHalted", Seen: fmt.Sprintf("the GPUPolicy %s has halted its evictions: %s", policy.Name, halt.Message),
				Remedy: "repair the failed GPUs, and evictions resume by themselves", Command: "kerf status",
			})
		}
	}
	return "no GPUPolicy has halted them"
}
