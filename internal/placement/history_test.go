package placement_test

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/placement"
)

func TestRequestsSeenBeforeTheirGPUsCameAreLearnt(t *testing.T) {
	hardware := plainGPU()
	var history placement.History
	for range 64 {
		history.Observe(asking(0, 1, fraction{size: 500}), nil)
	}
	// Only a mix that knows of halves keeps the first node's half free.
	nodes := []*placement.Node{sharing(hardware, 0, 500), sharing(hardware, 0, 300)}
	history.Follow(nodes)
	mix := history.Mix()
	if placed, _ := placement.Place(nodes, asking(0, 1, fraction{size: 100}), mix); placed.Node != 1 {
		t.Errorf("got node %d", placed.Node)
	}
	if history.Follow(nodes); history.Mix() != mix {
		t.Error("the same nodes gave a new mix")
	}
}

type heavy struct{ t *testing.T }

func (heavy) Heavy() bool { return true }

func (h heavy) Offer(*placement.Hardware) placement.Offer {
	h.t.Error("the history evaluated a heavy selector")
	return placement.Offer{}
}

func TestAHeavySelectorIsNotLearnt(t *testing.T) {
	var history placement.History
	history.Observe(&placement.Request{Needs: []placement.Need{{Selector: heavy{t}, Count: 1}}}, []*placement.Node{sharing(plainGPU(), 0, 500)})
	history.Follow([]*placement.Node{sharing(plainGPU(), 0, 500)})
}
