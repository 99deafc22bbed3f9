package explain_test

import (
	"fmt"
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
)

func siteWithMPS(t *testing.T, support gpu.MPSSupport) *site {
	cards := publishtest.Cards(t, "L4:1")
	changed := *cards[0].GPU
	changed.MPS, cards[0].GPU = support, &changed
	s := &site{t: t}
	s.add(cards)
	return s
}

func TestAShareStaysPendingWhereTheDriverLacksMPS(t *testing.T) {
	s := siteWithMPS(t, gpu.MPSSupport{Problem: "no programs"})
	report := s.explain(claim("c", wanting("mps.gpu@", "", "capacity: {requests: {memory: 1Gi, compute: 100}}")))
	expect(t, "fits", report.Verdict == explain.Fits, false)
	expectIn(t, "lacks the MPS programs", report.Results[0].Mistakes...)
}

func TestAnMPSConfigFitsOnlyDevicesThatCanServeIt(t *testing.T) {
	const config = ", config: [{opaque: {driver: gpu.nvidia.com, parameters: {apiVersion: resource.nvidia.com/v1beta1, kind: GpuConfig, sharing: {strategy: MPS, mpsConfig: {multiUser: %t}}}}}]"
	const unserved = "no device that matches can serve its config"
	for name, tc := range map[string]struct {
		support   gpu.MPSSupport
		multiUser bool
		reason    string
	}{
		"no programs":       {gpu.MPSSupport{Problem: "no programs"}, false, unserved},
		"one user of many":  {gpu.MPSSupport{}, true, unserved},
		"one user is asked": {gpu.MPSSupport{}, false, ""},
		"many users":        {gpu.MPSSupport{MultiUser: true}, true, ""},
	} {
		t.Run(name, func(t *testing.T) {
			report := siteWithMPS(t, tc.support).explain(claim("c", wanting("gpu@", "")+fmt.Sprintf(config, tc.multiUser)))
			expect(t, "the reason", report.Results[0].Reason, tc.reason)
		})
	}
}
