package state

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/kerf-gpu/kerf/internal/node/record"
	"github.com/kerf-gpu/kerf/internal/testcheck"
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

func TestRecordsAreRebuiltOnAFullDisk(t *testing.T) {
	// The limit on a file's size holds for a whole process, and would also stop go test's own log.
	if os.Getenv("KERF_TEST_ALONE") == "" {
		t.Setenv("KERF_TEST_ALONE", "true")
		if output, err := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$").CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return
	}
	held := record.Partition{ProfileID: 19, Profile: "1g.10gb", Start: 0, Size: 1}
	doubtful := record.Partition{ProfileID: 19, Profile: "1g.10gb", Start: 6, Size: 1}
	own := record.Changes{BootID: "boot", Partitions: []record.Partition{held, doubtful}}
	claim := record.Claim{UID: "uid", Holds: []record.Hold{{GPU: "a", Form: "mig", Partition: held}}}
	dir := t.TempDir()
	node, err := Open(dir, nil)
	testcheck.Must(t, err)
	testcheck.Must(t, node.Journal.Save("a", own))
	testcheck.Must(t, os.WriteFile(filepath.Join(dir, "claims", "lost.json"), []byte("{"), 0o600))

	var limit syscall.Rlimit
	testcheck.Must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &limit))
	testcheck.Must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Max: limit.Max}))
	backups := []record.Backup{{Claim: claim, GPUs: map[string]record.Changes{"a": own}}}
	full, err := Open(dir, backups)
	testcheck.Must(t, errors.Join(err, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &limit)))
	restarted, err := Open(dir, backups)
	testcheck.Must(t, err)

	if repairs := strings.Join(full.Repairs, "\n"); strings.Count(repairs, "in memory only") != 2 {
		t.Errorf("the repairs do not name both records that were not written:\n%s", repairs)
	}
	for name, node := range map[string]*Node{"on the full disk": full, "after a restart": restarted} {
		if _, known := node.Reservations.Claim("uid"); !known {
			t.Errorf("%s the claim is unknown", name)
		}
		if got := node.Journal.AtStart("a", "boot").Partitions; !slices.Equal(got, []record.Partition{held}) {
			t.Errorf("%s Kerf owns %v, want only the partition that a known claim holds", name, got)
		}
	}
}
