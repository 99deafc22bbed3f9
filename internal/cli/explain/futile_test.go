package explain

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/node/publish"
)

func TestOnlyATolerationThatCouldServeIsOffered(t *testing.T) {
	for key, want := range map[string]bool{
		"example.com/reserved": true, publish.XIDTaint: true, publish.FabricTaint: true,
		publish.CannotPrepareTaint: false, publish.HeldTaint: false, publish.StrayTaint: false, publish.LostTaint: false, publish.WithdrawnTaint: false,
	} {
		if offered := len(tolerating(ask{}, []string{key})) > 0; offered != want {
			t.Errorf("%s: offered is %t", key, offered)
		}
	}
}
