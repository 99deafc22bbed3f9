package advice

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestOnlyATolerationThatCouldServeIsOffered(t *testing.T) {
	for key, want := range map[string]bool{
		"example.com/reserved": true, gpu.XIDTaint: true, gpu.FabricTaint: true,
		gpu.CannotPrepareTaint: false, gpu.HeldTaint: false, gpu.StrayTaint: false, gpu.LostTaint: false, gpu.WithdrawnTaint: false,
	} {
		if offered := len(tolerating(explain.ExactRequest{}, []string{key})) > 0; offered != want {
			t.Errorf("%s: offered is %t", key, offered)
		}
	}
}

func TestSmallerAmounts(t *testing.T) {
	for name, c := range map[string]struct {
		freeMiB, freeCompute int64
		want                 string
	}{
		"memory is short":  {5000, 100, "{compute: 50, memory: 4.75Gi}"},
		"compute is short": {9000, 37, "{compute: 37, memory: 8Gi}"},
		"nothing is free":  {0, 100, ""},
	} {
		req := withAmounts(explain.ExactRequest{}, explain.Amounts{"memory": resource.MustParse("8Gi"), "compute": resource.MustParse("50")})
		smaller, found := smallerAmounts(req, func(req explain.ExactRequest) bool {
			memory, compute := req.Capacity.Requests["memory"], req.Capacity.Requests["compute"]
			return memory.Value() <= c.freeMiB<<20 && compute.Value() <= c.freeCompute
		})
		got := ""
		if found {
			got = explain.AmountsOf(smaller.ExactRequest).String()
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestTheNearestValuesComeFirst(t *testing.T) {
	profiles := []string{"1g.10gb", "1g.10gb+me", "2g.20gb", "3g.40gb", "7g.80gb"}
	for name, c := range map[string]struct {
		value string
		want  [2][]string
	}{
		"one that exists":   {"3g.40gb", [2][]string{{"7g.80gb"}, {"2g.20gb", "1g.10gb"}}},
		"one that does not": {"3g.20gb", [2][]string{{"3g.40gb", "7g.80gb"}, {"2g.20gb", "1g.10gb"}}},
	} {
		larger, smaller := around(c.value, profiles)
		if diff := cmp.Diff(c.want, [2][]string{larger, smaller}); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
