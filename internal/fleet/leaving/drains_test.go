package leaving_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kerf-gpu/kerf/internal/fleet/leaving"
)

func TestWhichCardADrainHolds(t *testing.T) {
	// The cards are in the places gpu-1 and gpu-2.
	for name, c := range map[string]struct {
		drained     leaving.GPU
		cards, want []string
	}{
		"nothing has changed":   {leaving.GPU{UUID: "A", Name: "gpu-1"}, []string{"A", "B"}, []string{"A"}},
		"the cards are swapped": {leaving.GPU{UUID: "A", Name: "gpu-1"}, []string{"B", "A"}, []string{"A"}},
		"the card is replaced":  {leaving.GPU{UUID: "A", Name: "gpu-1"}, []string{"C", "B"}, []string{"C"}},
		"its place is empty":    {leaving.GPU{UUID: "Z", Name: "gpu-3"}, []string{"A", "B"}, nil},
		"it could not be read":  {leaving.GPU{Name: "gpu-2"}, []string{"A", "B"}, []string{"B"}},
	} {
		drains := leaving.DrainsOf(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{c.drained.Annotation(): c.drained.Name, "other": "gpu-2"}}})
		var got []string
		for i, place := range []string{"gpu-1", "gpu-2"} {
			if on := drains.On(leaving.GPU{UUID: c.cards[i], Name: place}, c.cards); slices.Equal(on, leaving.Drains{c.drained}) {
				got = append(got, c.cards[i])
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %q are drained, want %q", name, got, c.want)
		}
	}
}
