package state

import (
	"testing"

	"github.com/kerf-gpu/kerf/internal/node/record"
)

// A spec's copy of a GPU's record also lists what Kerf did for other claims.
// Once those have ended, the record is rightly gone.
func TestNoRecordIsRebuiltForAClaimThatChangedNothing(t *testing.T) {
	foreign := record.Partition{ProfileID: 19, Profile: "1g.10gb", Start: 0, Size: 1}
	neighbour := record.Partition{ProfileID: 19, Profile: "1g.10gb", Start: 6, Size: 1}
	for name, tc := range map[string]struct {
		hold   record.Hold
		copied record.Changes
	}{
		"on a foreign partition":    {record.Hold{GPU: "a", Form: "mig", Partition: foreign}, record.Changes{Partitions: []record.Partition{neighbour}}},
		"share without an interval": {record.Hold{GPU: "a", Form: "shared"}, record.Changes{Before: record.Settings{TimeSlice: "Short"}}},
	} {
		t.Run(name, func(t *testing.T) {
			dir, claim := t.TempDir(), record.Claim{UID: "uid", Holds: []record.Hold{tc.hold}}
			node, err := Open(dir, nil)
			if err == nil {
				err = node.Reservations.Persist(claim)
			}
			if err == nil {
				node, err = Open(dir, []record.Backup{{Claim: claim, GPUs: map[string]record.Changes{"a": tc.copied}}})
			}
			if err != nil {
				t.Fatal(err)
			}
			if stored, err := node.Journal.Read(); err != nil || len(stored.Records) > 0 || len(node.Repairs) > 0 {
				t.Errorf("got the records %v and the repairs %q: %v", stored.Records, node.Repairs, err)
			}
		})
	}
}
