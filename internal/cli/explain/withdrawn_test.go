package explain_test

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
)

func TestAWithdrawnDeviceHasItsRemedyNamed(t *testing.T) {
	cards := publishtest.Cards(t, "L4:1")
	cards[0].Troubles = []supply.Trouble{{Key: gpu.WithdrawnTaint, Blocks: func(gpu.Device) bool { return true }}}
	s := &site{t: t}
	s.add(cards)
	expectIn(t, "kerf status names the policy", s.explain(claim("c", wanting("gpu@", ""))).Results[0].Mistakes...)
}

func TestADrainedGPUIsNamed(t *testing.T) {
	cards := publishtest.Cards(t, "L4:1")
	cards[0].Policy.Withheld = true
	s, name := &site{t: t}, cards[0].GPU.Name()
	s.add(cards)
	s.load(`{apiVersion: v1, kind: Node, metadata: {name: n1, annotations: {drained.kerf.dev/GPU-a: ` + name + `}}, status: {conditions: [{type: Ready, status: "True"}]}}`)
	expectIn(t, "Drained GPUs go to no claim: "+name+" of n1", s.explain(claim("c", wanting("gpu@", ""))).Results[0].Notes...)
}

func TestAPlansClaimIsNotToldToLeaveItsLayout(t *testing.T) {
	const selector = `device.attributes["gpu.nvidia.com"].profile == "1g.10gb" && device.attributes["gpu.nvidia.com"].?fixedLayout.orValue(false)`
	result := newSite(t, "H100-80GB:1").explain(claim("c", wanting("mig@", selector))).Results[0]
	expectIn(t, "fixed layout, and no such device is free", result.Mistakes...)
	expect(t, "the fixes", brief(result.Fixes), "")
}
