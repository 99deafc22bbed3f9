package e2e

import (
	"strings"
	"testing"

	"github.com/kerf-gpu/kerf/e2e/cluster"
	"github.com/kerf-gpu/kerf/internal/node/publish"
)

func TestGatesThatAreOffAreNoticedBeforePublishing(t *testing.T) {
	e := own(t, cluster.Config{APIServerOnly: true, FeatureGates: []string{"DRAPartitionableDevices=false", "DRAConsumableCapacity=false"}})
	server, err := publish.Probe(t.Context(), e.Client, driver, "node-1")
	e.must(err)
	if !strings.HasSuffix(server.Shortcoming, "switch on DRAPartitionableDevices, DRAConsumableCapacity") || len(e.slices()) > 0 {
		t.Errorf("got %+v and %d slices", server, len(e.slices()))
	}
}
