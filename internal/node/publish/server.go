package publish

import (
	"context"
	"fmt"
	"strings"

	resourceapi "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/version"
)

// Server says which DRA features a cluster supports.
type Server struct {
	// Shortcoming says why the forms of one GPU cannot be published side by
	// side. It is empty if they can.
	Shortcoming string
	// BindingConditions says that the scheduler can wait for a carve.
	BindingConditions bool
}

// Overlap says that the scheduler keeps overlapping devices apart.
func (s Server) Overlap() bool {
	return s.Shortcoming == ""
}

// Probe asks the API server, by a dry run. The server drops gated fields
// silently, and the slice controller would notice only once overlapping
// devices were live without their counters.
func Probe(ctx context.Context, client kubernetes.Interface, driver, node string) (Server, error) {
	info, err := discovery.ToServerVersionInterfaceWithContext(client.Discovery()).ServerVersionWithContext(ctx)
	if err != nil {
		return Server{}, fmt.Errorf("read the API server's version: %w", err)
	}
	if shortcoming := judgeVersion(info.GitVersion); shortcoming != "" {
		return Server{Shortcoming: shortcoming}, nil
	}
	sample := supply.Sample(driver, node)
	kept, err := client.ResourceV1().ResourceSlices().Create(ctx, sample, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil {
		return Server{}, fmt.Errorf("try a ResourceSlice: %w", err)
	}
	return judgeDevice(kept.Spec.Devices[0]), nil
}

func judgeVersion(gitVersion string) string {
	if version.AccountsSoundly(gitVersion) {
		return ""
	}
	return fmt.Sprintf("the scheduler of Kubernetes %s can give one GPU away twice; upgrade to %s or later", gitVersion, version.SoundAccounting)
}

func judgeDevice(kept resourceapi.Device) Server {
	var off []string
	if len(kept.ConsumesCounters) == 0 {
		off = append(off, "DRAPartitionableDevices")
	}
	if kept.AllowMultipleAllocations == nil {
		off = append(off, "DRAConsumableCapacity")
	}
	if len(kept.Taints) == 0 {
		off = append(off, "DRADeviceTaints")
	}
	if len(off) == 0 {
		return Server{BindingConditions: len(kept.BindingConditions) > 0}
	}
	return Server{Shortcoming: "the API server has feature gates switched off; switch on " + strings.Join(off, ", ")}
}
