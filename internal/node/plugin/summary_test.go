package plugin

import (
	"errors"
	"testing"

	"github.com/kerf-gpu/kerf/internal/fleet/supply"
	"github.com/kerf-gpu/kerf/internal/gpu"
	"github.com/kerf-gpu/kerf/internal/node/publish/publishtest"
	"github.com/kerf-gpu/kerf/internal/sim/simtest"
)

func TestMain(m *testing.M) { simtest.Main(m) }

func TestTheSummaryCountsAsFreeOnlyWhatAClaimCouldGetWhole(t *testing.T) {
	offerings := publishtest.Cards(t, "A30:2+mig")
	offerings[1].Foreign = []gpu.Instance{{Partition: offerings[1].GPU.Partitions()[0]}}
	v := view{gpus: make([]gpuView, len(offerings))}
	for i := range offerings {
		v.gpus[i].GPU = offerings[i].GPU
	}
	free := func(offerings []supply.Offering, notReady error) int32 {
		return v.status(offerings, notReady).Summary.FreeGPUs
	}
	if ready, notReady := free(offerings, nil), free(offerings, errors.New("a rival runs")); ready != 1 || notReady != 0 {
		t.Errorf("%d free while ready, and %d while not; want 1 and 0", ready, notReady)
	}
}
