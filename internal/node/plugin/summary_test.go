package plugin

import (
	"errors"
	"testing"

	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestMain(m *testing.M) { simtest.Main(m) }

func TestTheSummaryCountsAsFreeOnlyWhatAClaimCouldGetWhole(t *testing.T) {
	cards := publishtest.Cards(t, "A30:2+mig")
	cards[1].Foreign = []gpu.Instance{{Partition: cards[1].GPU.Partitions()[0]}}
	v := view{gpus: make([]gpuView, len(cards))}
	for i := range cards {
		v.gpus[i].GPU = cards[i].GPU
	}
	free := func(cards []publish.Offering, notReady error) int32 {
		return v.status(cards, notReady).Summary.FreeGPUs
	}
	if ready, notReady := free(cards, nil), free(cards, errors.New("a rival runs")); ready != 1 || notReady != 0 {
		t.Errorf("%d free while ready, and %d while not; want 1 and 0", ready, notReady)
	}
}
