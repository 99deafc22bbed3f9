package carve

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/record"
)

func TestRanks(t *testing.T) {
	small := gpu.Profile{ID: 19, Name: "1g", MaxInstances: 4, Size: 1, Starts: []int{0, 1, 2, 3}}
	large := gpu.Profile{ID: 5, Name: "2g", MaxInstances: 2, Size: 2, Starts: []int{0, 2}}
	mig := func(p gpu.Partition) gpu.Device { return gpu.Device{Form: gpu.MIG, Partition: p} }
	whole, shared := gpu.Device{Form: gpu.Whole}, gpu.Device{Form: gpu.Shared}
	allSmall := []gpu.Partition{small.At(0), small.At(1), small.At(2), small.At(3)}
	carved := gpu.Layout{MIGEnabled: true, Instances: []gpu.Instance{{Partition: small.At(0)}}}
	owned := record.Changes{Partitions: []record.Partition{record.Partition(small.At(0))}, Before: record.Settings{MIGMode: record.MIGDisabled}}

	for name, test := range map[string]struct {
		fixedMode bool
		layout    gpu.Layout
		own       record.Changes
		want      Want
		target    target
	}{
		"held outranks expected, which outranks ready": {
			want:   Want{Held: []gpu.Use{{Device: mig(small.At(0))}}, Expected: []gpu.Device{mig(large.At(0)), mig(large.At(2))}, Ready: allSmall},
			target: target{mig: true, held: allSmall[:1], hinted: []gpu.Partition{large.At(2), small.At(1)}},
		},
		"hints leave a shared GPU alone": {
			want: Want{Held: []gpu.Use{{Device: shared}}, Expected: []gpu.Device{mig(small.At(0))}, Ready: allSmall},
		},
		"a stale hint does not switch MIG off under a holder": {
			layout: carved, own: owned,
			want:   Want{Held: []gpu.Use{{Device: mig(small.At(0))}}, Expected: []gpu.Device{whole}},
			target: target{mig: true, held: allSmall[:1]},
		},
		"an expected whole GPU clears the ready ones": {
			layout: carved, own: owned, want: Want{Expected: []gpu.Device{whole}, Ready: allSmall},
		},
		"an expected monitor clears nothing": {
			want: Want{Expected: []gpu.Device{{Form: gpu.Monitor}}, Ready: allSmall}, target: target{mig: true, hinted: allSmall},
		},
		"hints go around foreign partitions": {
			layout: carved, want: Want{Ready: []gpu.Partition{large.At(0), large.At(2)}},
			target: target{mig: true, hinted: []gpu.Partition{large.At(2)}},
		},
		"hints never switch a fixed mode": {fixedMode: true, want: Want{Ready: allSmall}},
		"idle partitions stay until the plan is known": {
			layout: carved, own: owned, want: Want{Undecided: true}, target: target{mig: true, hinted: allSmall[:1]},
		},
		"nothing wanted restores the mode": {layout: carved, own: owned},
	} {
		t.Run(name, func(t *testing.T) {
			g := &gpu.GPU{MIG: gpu.MIGSwitchable, Profiles: []gpu.Profile{small, large}}
			if test.fixedMode {
				g.MIG = gpu.MIGFixedMode
			}
			if diff := cmp.Diff(test.target, resolve(g, test.layout, test.own, test.want), cmp.AllowUnexported(target{}), cmpopts.EquateEmpty()); diff != "" {
				t.Error(diff)
			}
		})
	}
}
