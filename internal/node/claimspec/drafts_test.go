package claimspec

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOpenRemovesOnlyItsOwnDrafts(t *testing.T) {
	dir := t.TempDir()
	kept := []string{"gpu.nvidia.com-claim_done.json", "nic.example.com-claim_a.json.tmp", "spec.123.tmp"}
	for _, name := range append(kept, "gpu.nvidia.com-claim_crashed.json.tmp") {
		if err := os.WriteFile(filepath.Join(dir, name), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if _, err := Open(dir, "gpu.nvidia.com"); err != nil {
		t.Fatal(err)
	}
	if left, err := fs.Glob(os.DirFS(dir), "*"); err != nil || !slices.Equal(left, kept) {
		t.Errorf("got %v, %v; want %v", left, err, kept)
	}
}
