package serve

import (
	"testing"
	"time"
)

func TestEngineBooksBatchesInTurn(t *testing.T) {
	// Half of a GPU serves 75 a second in batches of three, so a batch takes 40 ms.
	e, start := newEngine(Model{Rate: 100, Batch: 3}, 0.5), time.Unix(1e9, 0)
	for i, c := range []struct{ arrivesMS, endsMS int64 }{{0, 40}, {1, 80}, {2, 80}, {39, 80}, {39, 120}, {81, 160}, {500, 540}} {
		if ends := e.book(start.Add(time.Duration(c.arrivesMS) * time.Millisecond)).Sub(start).Round(time.Millisecond); ends.Milliseconds() != c.endsMS {
			t.Errorf("request %d ends at %v, want %d ms", i, ends, c.endsMS)
		}
	}
}
