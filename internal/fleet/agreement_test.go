package fleet

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	resourceapi "k8s.io/api/resource/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/placement"
)

const faultTaint = "example.com/fault"

var seeds = flag.Int("seeds", 4, "how many clusters TestFastPathAgreesWithUpstream tries")

// Random pods come and go while nodes change. On each node the fast path must
// say "fits" exactly when upstream does, and steer upstream to its own picks.
func TestFastPathAgreesWithUpstream(t *testing.T) {
	// Upstream takes exponential time to refuse, so the nodes are small.
	machines := [][]supply.Offering{
		cardsOf(t, "H100-80GB:2"), cardsOf(t, "A100-40GB:1+mig,L4:2"), cardsOf(t, "A30:2+mig"), cardsOf(t, "H200:1,A100-80GB:2"),
	}
	fitted, refused := 0, 0
	for seed := range uint64(*seeds) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := newCluster(t)
		var history placement.History
		names := []string{"a", "b"}
		cards := map[string][]supply.Offering{}
		for _, name := range names {
			cards[name] = pick(random, machines...)
			c.publish(name, cards[name])
		}
		for step := range 50 {
			name := pick(random, names...)
			if random.IntN(8) == 0 {
				c.publish(name, troubled(random, cards[name]))
			}
			if len(c.held) > 0 && random.IntN(3) == 0 {
				i := random.IntN(len(c.held))
				c.held = slices.Delete(c.held, i, i+1)
			}
			claims := randomClaims(random, cards[name])
			r, state := c.request(claims...), c.update()
			placed, fits := placement.Place(c.nodes(name), r, history.Observe(r, c.nodes(names...)))
			where := fmt.Sprintf("seed %d, step %d: %s", seed, step, Describe(r))
			if byUpstream := c.upstream(name, c.slices, state, claims...); fits != (byUpstream != nil) {
				t.Fatalf("%s: fits is %v, but upstream gives %v", where, fits, byUpstream)
			}
			checkLeanFleet(t, c, name, claims, fits)
			if !fits {
				refused++
				continue
			}
			fitted++
			machine := c.fleet.Machine(name)
			steered, held := machine.Steer(c.nodes(name)[0], placed.Picks)
			got := c.upstream(name, steered, held, claims...)
			if len(got) != len(placed.Picks) {
				t.Fatalf("%s: steered to %v, upstream gives %v", where, placed.Picks, got)
			}
			// Upstream may put a later request's share on an earlier one's GPU.
			shares := len(r.Needs) > 1 && slices.ContainsFunc(placed.Picks, func(p placement.Pick) bool { return p.Amounts != placement.Amounts{} })
			for i, p := range placed.Picks {
				if picked := machine.published[p.GPU].devices[p.Device].Name; got[i].Device != picked && !shares {
					t.Fatalf("%s: picked %s, upstream gives %s", where, picked, got[i].Device)
				}
			}
			c.held = append(c.held, got)
		}
	}
	if total := fitted + refused; min(fitted, refused) < total/4 {
		t.Errorf("%d fitted and %d were refused: too few of one to show agreement", fitted, refused)
	}
}

// checkLeanFleet checks that a fleet without its slices comes to the same
// verdict, and that an allocation's picks undo it.
func checkLeanFleet(t *testing.T, c *cluster, name string, claims []resourceapi.DeviceClaim, fits bool) {
	t.Helper()
	c.lean.SetPool(name, c.slices)
	c.lean.SetAllocated(c.update())
	r, err := c.lean.Request(claims, classes{})
	must(t, err)
	machine := c.lean.Machine(name)
	node := machine.Node(placement.Resources{}, placement.Resources{})
	if _, got := placement.PlaceOn(node, r, new(placement.History).Mix()); got != fits {
		t.Fatalf("%s: without the slices, fits is %v", Describe(r), got)
	}
	if free := node.Without(&placement.Request{}, machine.Picks(slices.Concat(c.held...))).FreeGPU(); free != placement.Whole*len(node.GPUs) {
		t.Fatalf("without all its picks, the node has %d free", free)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// troubled taints one form of one GPU, and changes the number of shares of another.
func troubled(random *rand.Rand, cards []supply.Offering) []supply.Offering {
	cards = slices.Clone(cards)
	form := pick(random, gpu.Whole, gpu.MIG, gpu.Shared)
	cards[random.IntN(len(cards))].Troubles = []supply.Trouble{{Key: faultTaint, Blocks: func(d gpu.Device) bool { return d.Form == form }}}
	cards[random.IntN(len(cards))].Policy.Shares = 100
	return cards
}

func randomClaims(random *rand.Rand, cards []supply.Offering) []resourceapi.DeviceClaim {
	one := func() request {
		count, card := pick[int64](random, 1, 1, 1, 2, 3), pick(random, cards...).GPU
		choices := []request{
			want(count, "gpu", ""),
			want(1, "gpu", fmt.Sprintf("a.uuid != %q", card.UUID)),
			want(count, "shared", ""),
			sized(want(count, "shared", ""), "memory", pick(random, "1", "7.3G", "20Gi", "39Gi", "1Ti")),
			sized(want(1, "mps", "a.index > 0"), "compute", pick(random, "250", "499500m", "1000")),
			sized(want(1, "any", ""), "memory", "19Gi"),
			want(1, "mig", `c.memory.compareTo(quantity("15Gi")) > 0`),
			want(1, "mig", fmt.Sprintf(`a.parentUUID == %q && a.placementStart >= 2`, card.UUID)),
		}
		for _, p := range card.Profiles {
			choices = append(choices, profile(count, p.Name))
		}
		r := pick(random, choices...)
		if random.IntN(4) == 0 {
			r.Tolerations = []resourceapi.DeviceToleration{{Key: faultTaint, Operator: resourceapi.DeviceTolerationOpExists}}
		}
		return r
	}
	switch random.IntN(8) {
	case 0:
		return []resourceapi.DeviceClaim{claim(one()), claim(one())}
	case 1:
		return []resourceapi.DeviceClaim{claim(one(), one())}
	case 2:
		return []resourceapi.DeviceClaim{matching(pick(random, parentUUID, nvlinkGroup), claim(one(), one()))}
	default:
		return []resourceapi.DeviceClaim{claim(one())}
	}
}
