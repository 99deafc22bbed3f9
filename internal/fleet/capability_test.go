package fleet

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/placement"
)

func TestWhichDevicesAreAsCapable(t *testing.T) {
	whole, share, mix := want(1, "gpu", ""), sized(want(1, "shared", ""), "memory", "2Gi"), new(placement.History).Mix()
	for name, test := range map[string]struct {
		from, to    string
		held, asked request
		// want is the size of the device that it gets, or 0 for none.
		want int
	}{
		"the same board":           {"L4:2", "L4:2", whole, whole, 1000},
		"less memory":              {"H100-80GB:2", "L4:2", whole, whole, 0},
		"less of the same kind":    {"A100-80GB:2", "A100-40GB:2", whole, whole, 0},
		"more of the same kind":    {"H100-80GB:2", "H200:2", whole, whole, 1000},
		"another architecture":     {"H100-80GB:2", "RTX-PRO-6000-Blackwell:2", whole, whole, 0},
		"unknown compute":          {"A100-40GB:2", "L40S:2", whole, whole, 0},
		"a share of a smaller GPU": {"L40S:2", "L4:2", share, share, 0},
		"any partition":            {"H100-80GB:2", "H100-80GB:2", profile(1, "3g.40gb"), want(1, "mig", ""), 500},
		"as much memory only":      {"H100-80GB:2", "H100-80GB:2", profile(1, "2g.20gb"), profile(1, "1g.20gb"), 0},
	} {
		c := newCluster(t)
		c.publish("from", cardsOf(t, test.from))
		c.publish("to", cardsOf(t, test.to))
		c.hold("from", test.held)
		r, node := c.request(claim(test.asked)), c.nodes("to")[0]
		if !placement.Fits(node, r, mix) {
			t.Errorf("%s: the request as written does not fit", name)
		}
		r.Needs[0] = AtLeast(r.Needs[0], c.fleet.Machine("from").Capabilities(c.held[0][0].Device)[0])
		got := 0
		if picks, fits := placement.PlaceOn(node, r, mix); fits {
			got = node.GPUs[picks[0].GPU].Board.Device(picks[0].Device).Size
		}
		if got != test.want {
			t.Errorf("%s: got a device of size %d, want %d", name, got, test.want)
		}
	}
}

func TestABookingGivesTheSamePicks(t *testing.T) {
	c, mix := newCluster(t), new(placement.History).Mix()
	c.publish("a", cardsOf(t, "H100-80GB:2"))
	for _, asked := range []request{profile(2, "1g.10gb"), sized(want(1, "shared", ""), "memory", "2Gi")} {
		r, node, machine := c.request(claim(asked)), c.nodes("a")[0], c.fleet.Machine("a")
		// Left to itself, placement takes the first GPU.
		planned, _ := placement.PlaceOn(node.Fenced([]int{0}), r, mix)
		booked := machine.Booked(machine.Book(planned))
		got, _ := placement.PlaceOn(node, machine.Among(r, booked), mix)
		if diff := cmp.Diff(planned, got); diff != "" || booked[0].Amounts != planned[0].Amounts.On(placement.Terms{}) {
			t.Errorf("booked %v: %s", booked, diff)
		}
	}
}
