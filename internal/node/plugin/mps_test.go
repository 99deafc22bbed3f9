package plugin

import (
	"slices"
	"testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/inventory"
)

func TestMissingMPSIsANoticeButNoFault(t *testing.T) {
	g := &gpu.GPU{MPS: gpu.MPSSupport{Problem: "install it"}}
	v := view{gpus: []gpuView{{Seen: inventory.Seen{GPU: g}}}}
	if want := (notice{"MPSUnavailable", "Offering no MPS shares: install it"}); !slices.Contains(v.notices(), want) || len(v.faults()) > 0 {
		t.Errorf("the notices are %v, and the faults %v", v.notices(), v.faults())
	}
}
