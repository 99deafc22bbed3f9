package doctor

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
)

func TestWhatIsKeptOfClaims(t *testing.T) {
	const claim = `{metadata: {namespace: ml, name: %s, creationTimestamp: "2026-03-02T17:00:00Z", %s}, status: {%s}}`
	got := claims{created: map[types.NamespacedName]time.Time{}}
	got.add(parse[resourceapi.ResourceClaim](claim, "pending", "", ""), "ours")
	got.add(parse[resourceapi.ResourceClaim](claim, "deleted", `deletionTimestamp: "2026-03-02T18:00:00Z"`,
		`allocation: {devices: {results: [{driver: ours}, {driver: theirs}]}}`), "ours")
	want := claims{
		created:        map[types.NamespacedName]time.Time{{Namespace: "ml", Name: "pending"}: time.Date(2026, 3, 2, 17, 0, 0, 0, time.UTC)},
		foreignDevices: []foreignDevice{{"ml/deleted", resourceapi.DeviceRequestAllocationResult{Driver: "theirs"}}},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(claims{}, foreignDevice{})); diff != "" {
		t.Error(diff)
	}
}
