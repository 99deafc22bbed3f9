package store

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
)

// open returns a view of the file with locks of its own, as another process has.
func open(t *testing.T, path string) *File {
	t.Helper()
	if err := Create(path); err != nil {
		t.Fatal(err)
	}
	f, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := f.Close(); err != nil {
			t.Error(err)
		}
	})
	return f
}

func TestUpdatesAreNeitherLostNorTorn(t *testing.T) {
	const writers, updates = 4, 200
	path := filepath.Join(t.TempDir(), "state")
	var group errgroup.Group
	for range writers {
		cell := NewCell[[64]int](open(t, path), Cells-1)
		group.Go(func() (err error) {
			for i := 0; i < updates && err == nil; i++ {
				err = cell.Update(func(counts *[64]int) error {
					for i := range counts {
						counts[i]++
					}
					return nil
				})
			}
			return err
		})
	}
	reader := NewCell[[64]int](open(t, path), Cells-1)
	done := make(chan error, 1)
	go func() { done <- group.Wait() }()
	for last := false; !last; {
		last = len(done) > 0
		counts, err := reader.Load()
		if err != nil || slices.Min(counts[:]) != slices.Max(counts[:]) || last && counts[0] != writers*updates {
			t.Errorf("Load = %v, %v", counts, err)
			break
		}
	}
	if err := <-done; err != nil {
		t.Error(err)
	}
}

func TestAFailedUpdateChangesNothing(t *testing.T) {
	cell := NewCell[string](open(t, filepath.Join(t.TempDir(), "state")), 0)
	set := func(value string, result error) error {
		return cell.Update(func(s *string) error {
			*s = value
			return result
		})
	}
	if err := set("kept", nil); err != nil {
		t.Fatal(err)
	}
	if set("refused", errors.ErrUnsupported) == nil || set(strings.Repeat("x", slotSize), nil) == nil {
		t.Error("an update that had to fail succeeded")
	}
	if value, err := cell.Copy(); err != nil || *value != "kept" {
		t.Errorf("Copy = %v, %v; want the first value", value, err)
	}
}
