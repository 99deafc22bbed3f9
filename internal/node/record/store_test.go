package record

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kerf-gpu/kerf/internal/testcheck"
)

var must = testcheck.Must

var small = Partition{ProfileID: 19, Profile: "1g.10gb", Start: 6, Size: 1}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// checkGolden proves both directions: this build reads a stored file whole,
// and writes the same bytes, so the release that stored it can read ours.
func checkGolden[T any](t *testing.T, name string, want T) {
	t.Helper()
	stored := bytes.TrimSpace(read(t, filepath.Join("testdata", name)))
	got, unknown, err := decode[T](stored)
	if diff := cmp.Diff(want, got); err != nil || diff != "" || len(unknown) > 0 {
		t.Errorf("%s: error %v, unknown fields %s\n%s", name, err, unknown, diff)
	}
	written, err := encode(want, nil)
	if err != nil || !bytes.Equal(written, stored) {
		t.Errorf("%s: error %v, wrote\n%s", name, err, written)
	}
}

func TestFormat1(t *testing.T) {
	checkGolden(t, "claim-v1.json", Claim{UID: "uid-1", Namespace: "team", Name: "model", Holds: []Hold{
		{GPU: "GPU-a", Device: "gpu-0000-1a-00-0-mig-1g-10gb-19-at-6-ci-1", Form: "mig", Partition: small, Split: true, ComputeID: 1},
		{GPU: "GPU-b", Device: "gpu-0000-1b-00-0-shared", Form: "shared", TimeSlice: "Long"},
		{GPU: "GPU-c", Device: "gpu-0000-22-00-0", Form: "gpu", Admin: true},
	}})
	checkGolden(t, "faults-v1.json", Faults{Epoch: "boot-1/580.95.05", Faults: []Fault{
		{XID: 48, Partition: small, At: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC), RecoveryAsked: true},
	}})
	checkGolden(t, "links-v1.json", Links{BootID: "boot-1", Pairs: [][2]string{{"GPU-a", "GPU-b"}}})
	checkGolden(t, "gpu-v1.json", Changes{BootID: "boot-1", Partitions: []Partition{small}, Before: Settings{MIGMode: MIGDisabled, TimeSlice: "Short"}})
	checkGolden(t, "claim-v1-mps.json", Claim{UID: "uid-2", Namespace: "team", Name: "share", Holds: []Hold{
		{GPU: "GPU-a", Device: "gpu-0000-1a-00-0-mps", Form: "mps", ComputeMode: "ExclusiveProcess", MPSDaemon: "gpu-0000-1a-00-0"},
	}})
	checkGolden(t, "profiles-v1.json", Profiles{DriverVersion: "535.261.03", MemoryBytes: 24 << 30, Profiles: []Profile{{
		ID: 5, Name: "2g.12gb", MaxInstances: 2, ComputeSlices: 2, Size: 2, Starts: []int{0, 2},
		Resources: Resources{MemoryBytes: 11968 << 20, Multiprocessors: 28, CopyEngines: 2, Decoders: 2},
	}}})
	checkGolden(t, "gpu-v1-mps.json", Changes{BootID: "boot-1", Before: Settings{ComputeMode: "Default"}})
}

func TestALaterReleasesFieldsSurviveARewrite(t *testing.T) {
	type later struct {
		Changes
		Added string `json:"added"`
	}
	dir := t.TempDir()
	must(t, NewStore[later](dir).Save("a", later{Changes{BootID: "1", Partitions: []Partition{small}}, "kept"}))

	store := NewStore[Changes](dir)
	_, err := store.Open()
	must(t, err)
	must(t, store.Save("a", Changes{BootID: "2"}))

	contents, err := NewStore[later](dir).Read()
	must(t, err)
	if diff := cmp.Diff(later{Changes{BootID: "2"}, "kept"}, contents.Records["a"]); diff != "" {
		t.Error(diff)
	}
}

func TestNoDamageGoesUnnoticed(t *testing.T) {
	stored := bytes.TrimSpace(read(t, "testdata/gpu-v1.json"))
	want, _, err := decode[Changes](stored)
	must(t, err)
	for i := range stored {
		if _, _, err := decode[Changes](stored[:i]); err == nil {
			t.Fatalf("accepted the first %d bytes", i)
		}
		for bit := range 8 {
			damaged := bytes.Clone(stored)
			damaged[i] ^= 1 << bit
			got, _, err := decode[Changes](damaged)
			if errors.Is(err, ErrNewerFormat) || err == nil && !cmp.Equal(want, got) {
				t.Fatalf("misread %s: %v", damaged, err)
			}
		}
	}
}

func TestOpenSetsDamageAsideAndReadDoesNot(t *testing.T) {
	dir := t.TempDir()
	store := NewStore[Changes](dir)
	must(t, store.Save("good", Changes{BootID: "1"}))
	must(t, os.WriteFile(filepath.Join(dir, "bad.json"), []byte("{"), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, ".good.json123"), nil, 0o600))
	for _, step := range []struct {
		load  func() (Contents[Changes], error)
		files []string
	}{
		{store.Read, []string{".good.json123", "bad.json", "good.json"}},
		{store.Open, []string{"bad.json.damaged", "good.json"}},
	} {
		contents, err := step.load()
		must(t, err)
		if len(contents.Records) != 1 || contents.Damaged["bad"] == nil {
			t.Errorf("got %+v", contents)
		}
		entries, err := os.ReadDir(dir)
		must(t, err)
		var files []string
		for _, entry := range entries {
			files = append(files, entry.Name())
		}
		if diff := cmp.Diff(step.files, files); diff != "" {
			t.Error(diff)
		}
	}
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.json")
	stored := `{"version":2,"sha256":"` + checksum(2, []byte("{}")) + `","data":{}}`
	must(t, os.WriteFile(path, []byte(stored), 0o600))
	if _, err := NewStore[Changes](filepath.Dir(path)).Open(); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
	if got := read(t, path); string(got) != stored {
		t.Errorf("the file is now %s", got)
	}
}
