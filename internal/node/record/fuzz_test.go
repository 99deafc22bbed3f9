package record

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// stored is the format as docs/concepts/architecture.md gives it.
type stored struct {
	Version int             `json:"version"`
	SHA256  string          `json:"sha256"`
	Data    json.RawMessage `json:"data"`
}

func sum(version int, data []byte) string {
	return fmt.Sprintf("%x", sha256.Sum256(append([]byte(fmt.Sprint(version, ":")), data...)))
}

func samples(f *testing.F) (files [][]byte) {
	paths, err := filepath.Glob("testdata/*.json")
	if len(paths) == 0 {
		f.Fatalf("no samples: %v", err)
	}
	for _, path := range paths {
		file, err := os.ReadFile(path)
		if err != nil {
			f.Fatal(err)
		}
		files = append(files, file)
	}
	return files
}

// FuzzFile damages whole files.
func FuzzFile(f *testing.F) {
	for _, file := range samples(f) {
		f.Add(file)
		f.Add(file[:len(file)/2])
	}
	f.Fuzz(checkFile)
}

// FuzzData gives its input a valid checksum, which no mutation would find.
func FuzzData(f *testing.F) {
	for _, file := range samples(f) {
		var s stored
		if err := json.Unmarshal(file, &s); err != nil {
			f.Fatal(err)
		}
		f.Add(s.Version, []byte(s.Data))
	}
	f.Add(1, []byte(`{"bootID":"b","later":{"html":"<&>"},"partitions":[]}`))
	f.Add(1, []byte(`{"PARTITIONS":[{"size":1}]}`))
	f.Add(2, []byte(`{}`))
	f.Fuzz(func(t *testing.T, version int, data []byte) {
		checkFile(t, fmt.Appendf(nil, `{"version":%d,"sha256":%q,"data":%s}`, version, sum(version, data), data))
	})
}

func checkFile(t *testing.T, file []byte) {
	checkAs[Claim](t, file)
	checkAs[Changes](t, file)
	checkAs[Faults](t, file)
}

func checkAs[T any](t *testing.T, file []byte) {
	var s stored
	sealed := json.Unmarshal(file, &s) == nil && s.SHA256 == sum(s.Version, s.Data)
	value, unknown, err := decode[T](file)
	// This error stops the plugin, so damage must never cause it.
	if newer := sealed && s.Version > formatVersion; errors.Is(err, ErrNewerFormat) != newer {
		t.Fatalf("got %v; is the format newer: %t", err, newer)
	}
	if err != nil {
		return
	}
	if !sealed {
		t.Fatal("accepted a record without a valid checksum")
	}
	checkRewrite(t, value, unknown)
	// An emptied record must not come back from what was taken for unknown.
	checkRewrite(t, *new(T), unknown)
}

func checkRewrite[T any](t *testing.T, value T, unknown fields) {
	rewritten, err := encode(value, unknown)
	must(t, err)
	again, stillUnknown, err := decode[T](rewritten)
	must(t, err)
	if diff := cmp.Diff(value, again, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s reads back differently:\n%s", rewritten, diff)
	}
	for name := range unknown {
		if stillUnknown[name] == nil {
			t.Fatalf("%s has lost the unknown field %q", rewritten, name)
		}
	}
}
