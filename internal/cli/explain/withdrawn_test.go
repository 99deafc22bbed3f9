package explain_test

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
)

func TestAWithdrawnDeviceHasItsRemedyNamed(t *testing.T) {
	cards := publishtest.Cards(t, "L4:1")
	cards[0].Troubles = []publish.Trouble{{Key: gpu.WithdrawnTaint, Blocks: func(gpu.Device) bool { return true }}}
	s := &site{t: t}
	s.add(cards)
	expectIn(t, "kerf status names the policy", s.explain(claim("c", wanting("gpu@", ""))).Results[0].Mistakes...)
}
