// Package publishtest gives tests the offerings of simulated boards. Their TestMain
// must call simtest.Main.
package publishtest

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/node/nvidia"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

// Cards reads boards such as "H100-80GB:2,L4:1" through NVML.
func Cards(t *testing.T, boards string) (offerings []supply.Offering) {
	t.Helper()
	t.Run("discover", func(t *testing.T) { offerings = Discover(t, boards) })
	return offerings
}

// Discover is Cards for one call in a test or benchmark: a process has one
// simulated machine at a time, which ends with its test.
func Discover(t testing.TB, boards string) (offerings []supply.Offering) {
	t.Helper()
	machine := simtest.New(t, boards)
	root, err := nvidia.FindRoot("/", machine.Root)
	machine.Must(err)
	session, err := nvidia.Open(root)
	machine.Must(err)
	defer func() { machine.Must(session.Close()) }()
	for index := range machine.State().GPUs {
		handle, err := session.Describe(index)
		machine.Must(err)
		layout, err := handle.Layout()
		machine.Must(err)
		offerings = append(offerings, supply.Offering{GPU: handle.GPU, MIGEnabled: layout.MIGEnabled})
	}
	return offerings
}
