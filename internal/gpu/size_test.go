package gpu

import (
	"math"
	"testing"
)

func TestRoomAndCharge(t *testing.T) {
	a100, a30 := Slices{Compute: 7, Memory: 8}, Slices{Compute: 4, Memory: 4}
	for name, c := range map[string]struct {
		partition, whole Slices
		room             int
		charge           float64
	}{
		"1g.5gb":           {Slices{Compute: 1, Memory: 1}, a100, 125, 0.134},
		"3g.20gb":          {Slices{Compute: 3, Memory: 4}, a100, 500, 0.464},
		"4g.20gb":          {Slices{Compute: 4, Memory: 4}, a100, 500, 0.536},
		"7g.40gb":          {a100, a100, 1000, 1},
		"1g.6gb on an A30": {Slices{Compute: 1, Memory: 1}, a30, 250, 0.25},
	} {
		if room, charge := c.partition.Room(c.whole), c.partition.Charge(c.whole); room != c.room || math.Abs(charge-c.charge) > 0.0005 {
			t.Errorf("%s: room %d and charge %g, want %d and %g", name, room, charge, c.room, c.charge)
		}
	}
}
