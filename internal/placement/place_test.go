package placement_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/placement"
)

type (
	nodes   = []*placement.Node
	amounts = placement.Amounts
)

func within(scope placement.Scope, needs ...placement.Need) *placement.Request {
	return &placement.Request{Needs: needs, Scope: scope}
}

func onTerm(amount, hash int64) amounts {
	return amounts{amount}.On(placement.Terms{Count: 1, Sum: hash})
}

// A case wants either a node and its picks, or the reason why there are none.
func TestPlaceAndExplain(t *testing.T) {
	full := a100("whole@0")
	for name, c := range map[string]struct {
		nodes   nodes
		request *placement.Request
		want    string
	}{
		"of equal nodes, the first": {
			nodes{nodeOf(a100()), nodeOf(a100())}, wanting(need(1, "whole")), "node 0: 0:0/whole@0",
		},
		"a smaller device, though a larger would waste less": {
			nodes{nodeOf(a100("4g@0", "1g@4")), nodeOf(a100("4g@0"))}, wanting(need(1, "1g 3g")), "node 0: 0:0/1g@5",
		},
		"the node with a smaller device, though another's would waste less": {
			nodes{nodeOf(sharedA100(amounts{500})), nodeOf(a100())},
			wanting(placement.Need{Selector: ofKinds{"share 1g", amounts{500}}, Count: 1}), "node 1: 0:0/1g@4",
		},
		"the smallest device that will do": {
			nodes{nodeOf(a100("4g@0"))}, wanting(need(1, "2g 3g")), "node 0: 0:0/2g@4",
		},
		"the placement that leaves room for the mix": {
			nodes{nodeOf(a100())}, wanting(need(1, "3g")), "node 0: 0:0/3g@4",
		},
		"a GPU that is partitioned already": {
			nodes{nodeOf(a100(), a100("3g@4"))}, wanting(need(1, "4g")), "node 0: 0:1/4g@0",
		},
		"spreading takes the empty GPU": {
			nodes{nodeOf(a100("3g@4"), a100())}, &placement.Request{Needs: []placement.Need{need(1, "4g")}, Spread: true}, "node 0: 0:1/4g@0",
		},
		"a need gives way to one with fewer places": {
			nodes{nodeOf(a100())}, wanting(need(1, "3g"), need(1, "4g")), "node 0: 0:0/3g@4 1:0/4g@0",
		},
		"equal needs get different partitions": {
			nodes{nodeOf(a100())}, wanting(need(1, "3g"), need(1, "3g")), "node 0: 0:0/3g@0 1:0/3g@4",
		},
		"equal needs may have one shared device": {
			nodes{nodeOf(a100())}, wanting(share(amounts{500}), share(amounts{500})), "node 0: 0:0/share@0 1:0/share@0",
		},
		"whole GPUs that NVLink joins": {
			nodes{nodeOf(a100(), full, linked(a100()), linked(full)), nodeOf(a100(), a100())},
			wanting(need(2, "whole")), "node 1: 0:0/whole@0 0:1/whole@0",
		},
		"unlinked GPUs if there are no others": {
			nodes{nodeOf(a100(), linked(a100()))}, wanting(need(2, "whole")), "node 0: 0:0/whole@0 0:1/whole@0",
		},
		"a share that just fits, on the same term": {
			nodes{nodeOf(sharedA100(onTerm(500, 7)), sharedA100(onTerm(500, 9)))}, wanting(share(onTerm(500, 9))), "node 0: 0:1/share@0",
		},
		"sharers on another term": {
			nodes{nodeOf(sharedA100(onTerm(100, 7)))}, wanting(share(onTerm(100, 9))),
			"no GPU is empty, and on 1 GPU the sharers have another time-slice interval or, under MPS, another namespace",
		},
		"a share that is just too large": {
			nodes{nodeOf(sharedA100(amounts{700}))}, wanting(share(amounts{301})), "no GPU is empty, and the emptiest shared one has 30% free",
		},
		"a share that is larger than a GPU": {
			nodes{nodeOf(a100())}, wanting(share(amounts{1001})), "that is more than any GPU has",
		},
		"no one NVLink group": {
			nodes{nodeOf(a100(), linked(a100()))}, within(placement.OneGroup, need(2, "whole")), "no NVLink group has room for all of it together",
		},
		"no one GPU": {
			nodes{nodeOf(a100("4g@0"), a100("4g@0"))}, within(placement.OneGPU, need(2, "3g")), "no GPU has room for all of it together",
		},
		"free slices in the wrong places": {
			nodes{nodeOf(a100("1g@0"), a100("2g@2"))}, wanting(need(1, "4g")), "13 slices are free, on 2 GPUs, none in a usable place",
		},
		"more than a node has": {
			nodes{nodeOf(a100())}, wanting(need(8, "1g")), "no node could hold more than 7, even empty",
		},
		"more than a node has left": {
			nodes{nodeOf(a100(), full)}, wanting(need(2, "whole")), "no node has room for more than 1",
		},
		"all in use": {
			nodes{nodeOf(full, full)}, wanting(need(1, "whole")), "2 GPUs offer that, and all are in use",
		},
		"nothing matches": {
			nodes{nodeOf(a100())}, wanting(need(1, "9g")), "no GPU offers that: check the selector, the amounts and the devices' taints",
		},
		"no CPU": {
			nodes{nodeOf(a100())}, &placement.Request{Resources: placement.Resources{MilliCPU: 1}}, "no node has the CPU and memory",
		},
	} {
		t.Run(name, func(t *testing.T) {
			mix := new(placement.History).Observe(wanting(need(1, "4g")), c.nodes)
			placed, fits := placement.Place(c.nodes, c.request, mix)
			got := fmt.Sprintf("node %d: %s", placed.Node, strings.Join(describe(placed.Picks), " "))
			if !fits {
				got = placement.Explain(c.nodes, c.request)
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
			if quick := placement.Fits(c.nodes[placed.Node], c.request, mix); quick != fits {
				t.Errorf("Fits says %v, and Place %v", quick, fits)
			}
		})
	}
}

func TestBlockers(t *testing.T) {
	// Each pod holds one device.
	holders := [][]placement.Pick{{pickOf(0, "1g@0")}, {pickOf(0, "1g@1")}, {pickOf(0, "1g@6")}, {pickOf(1, "2g@0")}, {pickOf(1, "3g@4")}}
	node := nodeOf(a100("1g@0", "1g@1", "1g@6"), a100("2g@0", "3g@4"))
	for name, c := range map[string]struct {
		request *placement.Request
		limit   int
		want    []int
	}{
		"the fewest in a partition's way": {wanting(need(1, "4g")), 9, []int{3}},
		"the GPU with the fewest holders": {wanting(need(1, "whole")), 9, []int{3, 4}},
		"only those in the way":           {wanting(need(2, "4g")), 9, []int{0, 1, 3}},
		"as many as the limit":            {wanting(need(1, "whole")), 2, nil},
		"too large for the empty node":    {wanting(need(3, "whole")), 9, nil},
	} {
		t.Run(name, func(t *testing.T) {
			got, found := placement.Blockers(node, c.request, holders, c.limit, new(placement.History).Mix())
			if diff := cmp.Diff(c.want, got); diff != "" || found != (c.want != nil) {
				t.Errorf("found is %v (-want +got):\n%s", found, diff)
			}
		})
	}
}

func TestTractable(t *testing.T) {
	different := func(count int) (needs []placement.Need) {
		for i := range count {
			needs = append(needs, share(amounts{int64(i + 1)}))
		}
		return needs
	}
	for name, c := range map[string]struct {
		needs []placement.Need
		want  bool
	}{
		"255 like devices":        {[]placement.Need{need(255, "1g")}, true},
		"256 like devices":        {[]placement.Need{need(256, "1g")}, false},
		"a need for nothing":      {[]placement.Need{need(0, "1g")}, false},
		"eight different devices": {different(8), true},
		"nine different devices":  {different(9), false},
	} {
		if got := wanting(c.needs...).Tractable(); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
