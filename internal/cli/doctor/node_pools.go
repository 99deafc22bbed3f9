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

func readNodePools(ctx context.Context, client kubernetes.Interface) ([]v1alpha1.GPUNodePool, error) {
	var all v1alpha1.GPUNodePoolList
	if err := snapshot.GetKerf(ctx, client, &all, "gpunodepools"); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list GPUNodePools: %w", err)
	}
	return all.Items, nil
}

func checkNodePools(c *cluster, check *Check) string {
	check.couldRead(c.pools.err)
	for _, pool := range c.pools.value {
		for _, kind := range []string{v1alpha1.PoolReady, v1alpha1.PoolConsistent} {
			condition := meta.FindStatusCondition(pool.Status.Conditions, kind)
			if condition == nil || condition.Status != metav1.ConditionFalse {
				continue
			}
			finding := Finding{
				Severity: Warning, Reason: "NodePoolNot" + kind, Seen: fmt.Sprintf("the GPUNodePool %s is not %s (%s): %s", pool.Name, kind, condition.Reason, condition.Message),
				Remedy: "correct the pool or its nodes", Command: "kubectl describe gpunodepool " + pool.Name,
			}
			switch condition.Reason {
			case "AtMaxNodes":
				finding.Severity, finding.Reason, finding.Remedy = Note, "NodePoolAtMaxNodes", "raise its maxNodes, if pods should get more nodes"
				finding.Seen = fmt.Sprintf("the GPUNodePool %s is at its maxNodes", pool.Name)
			case "LaunchFailed":
				finding.Remedy = "check the autoscaler and the cloud's capacity; the pool is tried again after five minutes"
			}
			check.add(finding)
		}
	}
	if len(c.pools.value) == 0 {
		return "there is no GPUNodePool"
	}
	return "no GPUNodePool reports a fault"
}
