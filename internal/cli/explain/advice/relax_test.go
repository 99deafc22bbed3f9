package advice

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

func TestOnlyATolerationThatCouldServeIsOffered(t *testing.T) {
	for key, want := range map[string]bool{
		"example.com/reserved": true, gpu.XIDTaint: true, gpu.FabricTaint: true,
		gpu.CannotPrepareTaint: false, gpu.HeldTaint: false, gpu.StrayTaint: false, gpu.LostTaint: false, gpu.WithdrawnTaint: false,
	} {
		if offered := len(tolerating(explain.ExactRequest{}, []string{key})) > 0; offered != want {
			t.Errorf("%s: offered is %t", key, offered)
		}
	}
}
