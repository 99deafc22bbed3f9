package poolstate

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	resourceapi "k8s.io/api/resource/v1"
)

func TestCount(t *testing.T) {
	type pools = []resourceapi.ResourcePool
	older, newer := resourceapi.ResourcePool{Generation: 0, ResourceSliceCount: 1}, resourceapi.ResourcePool{Generation: 2, ResourceSliceCount: 2}
	for name, c := range map[string]struct {
		slices   pools
		want     Count
		complete bool
	}{
		"no slices":                       {nil, Count{}, true},
		"generation zero":                 {pools{older}, Count{Newest: older, Current: 1}, true},
		"half written":                    {pools{older, newer}, Count{Newest: newer, Current: 1, Outdated: 1}, false},
		"an outdated slice is left":       {pools{newer, older, newer}, Count{Newest: newer, Current: 2, Outdated: 1}, true},
		"more slices than it should have": {pools{newer, newer, newer}, Count{Newest: newer, Current: 3}, false},
	} {
		var got Count
		for _, pool := range c.slices {
			got.Add(pool)
		}
		if diff := cmp.Diff(c.want, got); diff != "" || got.Complete() != c.complete {
			t.Errorf("%s: complete is %v (-want +got):\n%s", name, got.Complete(), diff)
		}
	}
}
