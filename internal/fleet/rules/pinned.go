package rules

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourceapi "k8s.io/api/resource/v1"
)

// Unscheduled is the fault of a pod that names its node, and wants something
// that has no devices there yet.
func Unscheduled(node, wanted string) error {
	return fmt.Errorf("nodeName bypasses the scheduler, which alone can give %s a GPU on that node; remove it, and use the nodeSelector {%s: %s}", wanted, corev1.LabelHostname, node)
}

// CheckPinned refuses an allocated claim to a pod whose nodeName is another node. The
// kubelet would start that pod without the devices.
func CheckPinned(driver, node string, claim *resourceapi.ResourceClaim) error {
	for _, result := range claim.Status.Allocation.Devices.Results {
		if result.Driver == driver && result.Pool != node {
			return fmt.Errorf("the claim %s has its GPU on %s, and nodeName is %s; remove nodeName, as the scheduler follows the claim", claim.Name, result.Pool, node)
		}
	}
	return nil
}
