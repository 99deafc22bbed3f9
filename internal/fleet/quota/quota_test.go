package quota

import (
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestCheck(t *testing.T) {
	const h100, a100, smallA100 = "NVIDIA H100 80GB HBM3", "NVIDIA A100-SXM4-80GB", "NVIDIA A100-PCIE-40GB"
	q := &v1alpha1.GPUQuota{Spec: v1alpha1.GPUQuotaSpec{Limit: 3, Models: []v1alpha1.ModelLimit{{Name: "h100", Limit: 1}, {Name: "A100 80 GB", Limit: 0}, {Name: "A10", Limit: 0}}}}
	q.Name = "team.a"
	for name, c := range map[string]struct {
		used, wanted Usage
		refusal      string
	}{
		"a 4g beside a rounded 3g":       {Usage{h100: 0.464286}, Usage{h100: 0.5357143}, ""},
		"the smallest share over it":     {Usage{h100: 1}, Usage{h100: 0.0005}, "H100 GPUs: 1 of 1 are used"},
		"another model beside an excess": {Usage{h100: 2}, Usage{smallA100: 1}, ""},
		"a model that is barred":         {nil, Usage{a100: 0.1}, "0.1 more A100 80 GB GPUs: 0 of 0 are used; choose nodes"},
		"the sum of the models":          {Usage{h100: 1, smallA100: 1.5}, Usage{smallA100: 1}, "1 more GPUs: 2.5 of 3"},
	} {
		err := Check(q, c.used, c.wanted)
		if (err == nil) != (c.refusal == "") || err != nil && (!strings.Contains(strings.ToLower(err.Error()), strings.ToLower(c.refusal)) || Refusing("denied: "+err.Error()) != q.Name) {
			t.Errorf("%s: got %v, want %q", name, err, c.refusal)
		}
		for _, end := range []string{"", ".", ". preemption: not eligible."} {
			if err != nil && RefusalIn("denied: "+err.Error()+end) != err.Error() {
				t.Errorf("%s: before %q, cut out %q", name, end, RefusalIn("denied: "+err.Error()+end))
			}
		}
	}
}
