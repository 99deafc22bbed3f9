// Package publishtest gives tests the cards of simulated boards. Their TestMain
// must call simtest.Main.
package publishtest

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/node/publish"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

// Cards reads boards such as "H100-80GB:2,L4:1" through NVML.
func Cards(t *testing.T, boards string) (cards []publish.Offering) {
	t.Helper()
	t.Run("discover", func(t *testing.T) { cards = Discover(t, boards) })
	return cards
}

// Discover is Cards for one call in a test or benchmark: a process has one
// simulated machine at a time, which ends with its test.
func Discover(t testing.TB, boards string) (cards []publish.Offering) {
	t.Helper()
	machine := simtest.New(t, boards)
	root, err := nvidia.FindRoot("/", machine.Root)
	machine.Must(err)
	session, err := nvidia.Open(root)
	machine.Must(err)
	defer func() { machine.Must(session.Close()) }()
	for index := range machine.State().GPUs {
		card, err := session.Describe(index)
		machine.Must(err)
		layout, err := card.Layout()
		machine.Must(err)
		cards = append(cards, publish.Offering{GPU: card.GPU, MIGEnabled: layout.MIGEnabled})
	}
	return cards
}
