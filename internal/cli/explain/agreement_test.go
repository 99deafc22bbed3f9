package explain_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	resourceapi "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
)

var seeds = flag.Int("seeds", 3, "how many clusters TestVerdictsAndFixesAgreeWithUpstream tries")

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func randomFields(random *rand.Rand, mistakes bool) string {
	count := fmt.Sprint("count: ", pick(random, 1, 1, 1, 2, 3))
	profile := pick(random, "1g.5gb", "1g.10gb", "2g.20gb", "3g.20gb", "3g.40gb", "4g.40gb", "1g.6gb", "2g.12gb")
	choices := []string{
		fields("gpu@", "", count),
		fields("gpu@", `A.index == 1 && C.memory.compareTo(quantity("24Gi")) >= 0`),
		fields("mig@", fmt.Sprintf("A.profile == %q", profile), count),
		fields("mig@", fmt.Sprintf("A.profile == %q && A.placementStart >= 2", profile)),
		fields("mig@", fmt.Sprintf(`C.memory.compareTo(quantity(%q)) >= 0`, pick(random, "5Gi", "10Gi", "20Gi", "40Gi"))),
		fields("2g.20gb.mig@", "", count),
		fields("shared.gpu@", "", fmt.Sprintf("capacity: {requests: {memory: %s, compute: %d}}", pick(random, "3Gi", "7.3G", "20Gi", "60Gi"), pick(random, 100, 450))),
	}
	if mistakes {
		choices = append(choices,
			fields("gpu@", fmt.Sprintf("A.profil == %q", profile)),
			fields("mig@", `A.memory >= "10Gi"`, count),
			fields("gpu@", `A.architecture == "Hopper" || A.computeSlices > 1`),
			fields("gpu@", "", "allocationMode: All"),
		)
	}
	return pick(random, choices...)
}

func randomDevices(random *rand.Rand) string {
	one, two := randomFields(random, true), randomFields(random, false)
	switch random.IntN(6) {
	case 0:
		return fmt.Sprintf("requests: [{name: gpu, firstAvailable: [{name: x, %s}, {name: z, %s}]}]", one, two)
	case 1:
		return fmt.Sprintf("requests: [%s, %s], constraints: [%s]", exactly("x", one), exactly("z", two),
			pick(random, "", "{matchAttribute: gpu.nvidia.com/parentUUID}", "{distinctAttribute: gpu.nvidia.com/parentUUID}"))
	}
	return "requests: [" + exactly("gpu", one) + "]"
}

func TestVerdictsAndFixesAgreeWithUpstream(t *testing.T) {
	// Upstream takes exponential time to refuse, so the nodes are small.
	machines := [][]supply.Offering{publishtest.Cards(t, "H100-80GB:2"), publishtest.Cards(t, "A100-40GB:1+mig,L4:1"), publishtest.Cards(t, "A30:2+mig")}
	var fitted, refused, changes, moves int
	for seed := range uint64(*seeds) {
		random, s := rand.New(rand.NewPCG(seed, 0)), &site{t: t}
		for range 2 {
			cards := slices.Clone(pick(random, machines...))
			if random.IntN(3) == 0 {
				cards[0].Troubles = []supply.Trouble{{Key: "example.com/fault", Blocks: func(gpu.Device) bool { return true }}}
			}
			s.add(cards)
		}
		for step := range 20 {
			s.tryHold(pick(random, s.nodes...), fmt.Sprint("held-", step), "requests: ["+exactly("gpu", randomFields(random, false))+"]")
			document := claim("new", randomDevices(random))
			c, fits, aborts := read(t, document).Claims[0], false, false
			for _, node := range s.nodes {
				allocation, err := s.upstream(node, c)
				fits, aborts = fits || allocation != nil, aborts || err != nil && !errors.Is(err, structured.ErrFailedAllocationOnNode)
			}
			result := s.explain(document).Results[0]
			if want := map[bool]explain.Verdict{true: explain.Fits, false: explain.DoesNotFit}[fits && !aborts]; result.Verdict != want {
				t.Fatalf("seed %d, step %d: %s (%s), but upstream says %s:\n%s", seed, step, result.Verdict, result.Reason, want, document)
			} else if want == explain.Fits {
				fitted++
			} else {
				refused++
			}
			s.checkFixes(document, result.Fixes)
			for _, fix := range result.Fixes {
				changes, moves = changes+min(1, len(fix.Changes)), moves+min(1, len(fix.Move))
				if len(fix.Changes) == 0 && len(result.Requests) == 1 && result.Requests[0].Count == 1 {
					s.checkFewest(c, len(moved(fix)))
				}
			}
		}
	}
	if least := (fitted + refused) / 8; min(fitted, refused, changes, moves) < least {
		t.Errorf("%d fitted, %d refused, %d changes and %d moves: too few of one to show agreement", fitted, refused, changes, moves)
	}
}

// checkFewest tries every smaller set of each node's holders.
func (s *site) checkFewest(c *resourceapi.ResourceClaim, count int) {
	for _, node := range s.nodes {
		sets := [][]string{nil}
		for _, held := range s.Claims {
			for _, set := range sets {
				if len(set) < count-1 && held.Status.Allocation.Devices.Results[0].Pool == node {
					sets = append(sets, append(slices.Clip(set), held.Name))
				}
			}
		}
		for _, set := range sets {
			if allocation, _ := s.upstream(node, c, set...); allocation != nil {
				s.t.Errorf("%d must move for %v, but %v would do", count, c.Spec.Devices, set)
			}
		}
	}
}
