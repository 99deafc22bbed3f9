package doctor

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
	"github.com/kerf-gpu/kerf/internal/cli/snapshot"
)

func readHalt(ctx context.Context, client kubernetes.Interface) (*v1alpha1.RecentMove, error) {
	var plan v1alpha1.GPUConsolidation
	if err := snapshot.GetKerf(ctx, client, &plan, "gpuconsolidations", v1alpha1.ConsolidationName); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("get the GPUConsolidation: %w", err)
	}
	return plan.Status.Halted, nil
}

func checkConsolidation(c *cluster, check *Check) string {
	if move := c.halt.value; check.couldRead(c.halt.err) && move != nil {
		check.add(Finding{
			Severity: Warning, Reason: "ConsolidationHalted",
			Seen:    fmt.Sprintf("consolidation has halted since it evicted %s: %s", move.Pod, cmp.Or(move.Message, string(move.Outcome))),
			Remedy:  fmt.Sprintf("get all pods of %s Ready; if the workload is deleted or a fix is rolled out, end the halt by hand", cmp.Or(move.Owner, "its controller")),
			Command: "kubectl patch gpuconsolidation " + v1alpha1.ConsolidationName + ` --type=merge --patch='{"status": {"halted": null}}'`,
		})
	}
	return "no failed move has halted it"
}
