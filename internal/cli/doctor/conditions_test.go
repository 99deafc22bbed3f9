package doctor

import (
	"errors"
	"testing"

	"github.com/kerf-gpu/kerf/api/v1alpha1"
)

func TestTheConditionsOfPoliciesAndPools(t *testing.T) {
	const object = `[{metadata: {name: a}, status: {conditions: [{type: %s, status: %q, reason: %s, message: why}]}}]`
	for _, tc := range []struct{ kind, status, reason, want, mentions string }{
		{"EvictionsHalted", "True", "TooManyFailures", "evictions problem EvictionsHalted", "evictions: why"},
		{"EvictionsHalted", "False", "WithinLimit", "", ""},
		{"Ready", "True", "Ready", "", ""},
		{"Ready", "False", "LaunchFailed", "node-pools warning NodePoolNotReady", "(LaunchFailed): why"},
		{"Ready", "False", "AtMaxNodes", "node-pools note NodePoolAtMaxNodes", ""},
		{"Consistent", "False", "MixedNodes", "node-pools warning NodePoolNotConsistent", "(MixedNodes): why"},
	} {
		c := healthy(2)
		c.policies.value = *parse[[]v1alpha1.GPUPolicy](object, tc.kind, tc.status, tc.reason)
		c.pools.value = *parse[[]v1alpha1.GPUNodePool](object, tc.kind, tc.status, tc.reason)
		expectFindings(t, c, tc.want, tc.mentions)
	}
	c := healthy(2)
	c.policies.err, c.pools.err = errors.New("no"), errors.New("no")
	expectFindings(t, c, "evictions unchecked ReadFailed; node-pools unchecked ReadFailed", "")
}
