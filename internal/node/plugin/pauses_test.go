package plugin

import (
	"errors"
	"testing"
	"time"

	clocktesting "k8s.io/utils/clock/testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestAPauseCoversOneFormOfOneGPUAndDoublesUntilASuccess(t *testing.T) {
	clock, ended := clocktesting.NewFakeClock(time.Now()), 0
	p := newPauses(clock, func() { ended++ })
	mps := gpuForm{"GPU-a", gpu.MPS}
	lasts := func(want time.Duration) {
		t.Helper()
		ended = 0
		p.fail(mps, errors.New("broken"))
		clock.Step(want - time.Second)
		p.fail(mps, errors.New("the kubelet's retry"))
		troubles := p.troublesOf("GPU-a")
		if len(troubles) != 1 || !troubles[0].Blocks(gpu.Device{Form: gpu.MPS}) || troubles[0].Blocks(gpu.Device{Form: gpu.Shared}) || len(p.troublesOf("GPU-b")) > 0 {
			t.Fatalf("just before %v, the troubles are %v", want, troubles)
		}
		if clock.Step(time.Second); len(p.troublesOf("GPU-a")) > 0 || ended != 1 {
			t.Fatalf("after %v, the troubles are %v, and %d ends were told", want, p.troublesOf("GPU-a"), ended)
		}
	}
	for _, minutes := range []time.Duration{2, 4, 8, 16, 32, 32} {
		lasts(minutes * time.Minute)
	}
	p.succeed(mps)
	lasts(2 * time.Minute)
}
