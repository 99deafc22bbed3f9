package consolidation

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kerf-gpu/kerf/internal/fleet/usage/report"
)

type oneReport report.Node

func (r *oneReport) Report(context.Context, string, ...types.UID) (report.Node, error) {
	return report.Node(*r), nil
}

func TestAClaimIsAsIdleAsItsBusiestDevice(t *testing.T) {
	long, usage, held := new(7200.0), &oneReport{}, claims{}
	for name, spells := range map[string][]*float64{"idle": {long, long}, "half-busy": {long, new(5.0)}, "unknown": {long, nil}, "released": {long}} {
		for _, idleFor := range spells {
			usage.Pods = append(usage.Pods, report.Pod{Devices: []report.Device{{Claim: name, IdleSeconds: idleFor}}})
		}
		held[types.NamespacedName{Name: name}] = &claim{held: []resourceapi.DeviceRequestAllocationResult{{Pool: "node"}}}
	}
	delete(held, types.NamespacedName{Name: "released"})
	first, count := (&idleness{usage: usage, after: time.Hour}).claims(t.Context(), held, nil)
	if count != 1 || first[0].Name != "idle" || time.Since(first[0].IdleSince.Time).Round(time.Hour) != 2*time.Hour {
		t.Fatalf("got %d: %v", count, first)
	}
	*long += 30
	restarted, _ := (&idleness{usage: usage, after: time.Hour}).claims(t.Context(), held, first)
	if diff := cmp.Diff(first, restarted); diff != "" {
		t.Errorf("the status changes with a later sample:\n%s", diff)
	}
}
