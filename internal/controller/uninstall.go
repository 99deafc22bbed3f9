package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kerf-gpu/kerf/internal/controller/paging"
)

const claimsToName = 10

// checkUnused fails while a claim has devices of the driver. Without the
// plugin, the kubelet could never finish deleting that claim's pods.
func checkUnused(ctx context.Context, api client.Reader, driver string) error {
	var names []string
	err := paging.Each(ctx, api, &resourceapi.ResourceClaimList{}, func(claim *resourceapi.ResourceClaim) error {
		ours := func(result resourceapi.DeviceRequestAllocationResult) bool { return result.Driver == driver }
		if allocation := claim.Status.Allocation; allocation != nil && slices.ContainsFunc(allocation.Devices.Results, ours) {
			names = append(names, claim.Namespace+"/"+claim.Name)
		}
		return nil
	})
	if err != nil || len(names) == 0 {
		return err
	}
	return fmt.Errorf("claims still hold GPUs (%d, among them %s), and their pods could not end without Kerf; delete those pods first, or uninstall with --no-hooks. "+
		"Nothing was removed; should helm status say uninstalling, helm rollback to the current revision undoes that",
		len(names), strings.Join(names[:min(len(names), claimsToName)], ", "))
}
