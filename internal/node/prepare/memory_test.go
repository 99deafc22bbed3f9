package prepare

import (
	"slices"
	"strings"
	"testing"

	oci "github.com/opencontainers/runtime-spec/specs-go"
	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/node/claimspec"
	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/node/startcheck"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestASharesRecordAndSpecSayWhetherItStatedItsMemory(t *testing.T) {
	n := newNodeOf(t, simtest.NewOn(t, "615", "L4:2"))
	alternative := n.share("alternative", "0/shared", "1Gi", "")
	request := &alternative.Spec.Devices.Requests[0]
	request.FirstAvailable = []resourceapi.DeviceSubRequest{{Name: "whole"}, {Name: "share", Capacity: request.Exactly.Capacity}}
	request.Exactly, alternative.Status.Allocation.Devices.Results[0].Request = nil, "r0/share"
	for claim, want := range map[*resourceapi.ResourceClaim]record.MemoryTerms{
		n.share("stated", "0/shared", "1Gi", ""):  record.MemoryStated,
		alternative:                               record.MemoryStated,
		n.share("unstated", "0/shared", "", "10"): record.MemoryUnstated,
		n.share("whole", "1/gpu", "1Gi", ""):      "",
	} {
		n.prepare(claim)
		held, _ := n.Reservations.Claim(string(claim.UID))
		container, marker := n.containerOf(claim), startcheck.MarkerDir+claimspec.ShareMarker(held.UID, 0, 0)
		marked := slices.ContainsFunc(container.Mounts, func(m oci.Mount) bool { return m.Destination == marker })
		announced := strings.Contains(container.Hooks.CreateRuntime[0].Args[1], startcheck.SocketName)
		if got := held.Holds[0].Memory; got != want || marked != (want != "") || announced != (want == record.MemoryStated) {
			t.Errorf("%s: its memory is %q, marked %t, announced %t", claim.Name, got, marked, announced)
		}
	}
}
