package measure

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/kerf-gpu/kerf/internal/cli/measurements"
	"github.com/kerf-gpu/kerf/internal/cli/replica"
	"github.com/kerf-gpu/kerf/internal/gpu"
)

// file is a measurements file as it stands.
type file struct {
	text []byte
	rows []measurements.Row
}

// readFile refuses a file with rows of another board.
func readFile(path, product string) (f file, err error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return f, nil
	case err != nil:
		return f, err
	case !info.Mode().IsRegular():
		return f, fmt.Errorf("%s is not a plain file; give --measurements one", path)
	case info.Size() == 0:
		return f, nil
	}
	if f.rows, err = measurements.Read(path); err != nil {
		return f, err
	}
	for _, row := range f.rows {
		if !gpu.IsModel(product, row.Board) {
			return f, fmt.Errorf("%s, line %d, is of the board %q, and this run is on %s; a file is for one board, so give --measurements another", path, row.Line, row.Board, product)
		}
	}
	f.text, err = os.ReadFile(path)
	return f, err
}

func (f file) render() ([]byte, error) {
	var text bytes.Buffer
	err := measurements.Write(&text, f.rows)
	return text.Bytes(), err
}

// checkFile fails now if saving would fail after the first test.
func (r *run) checkFile() error {
	f, err := readFile(r.File, r.board.product)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(f.rows, func(row measurements.Row) bool { return row.Board == "" }) {
		r.Observer.Note(fmt.Sprintf("Warning: %s has rows that name no board. They belong with these only if they are for %s.", r.File, r.board.product))
	}
	probe, err := os.CreateTemp(filepath.Dir(r.File), ".kerf-measure-*")
	if err != nil {
		return fmt.Errorf("cannot write beside %s: %w; give --measurements another place", r.File, errors.Unwrap(err))
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// save reads the file again, since another run may have added to it.
func (r *run) save(result Result) error {
	f, err := readFile(r.File, r.board.product)
	if err != nil {
		return err
	}
	// The latency has two decimals for roundDown's reason.
	row := measurements.Row{
		Service: r.Deployment.Name, Size: result.Size, Batch: result.Batch, Processes: result.Processes,
		Rate: result.RatePerSecond, LatencyMS: math.Round(100*result.LatencyMS) / 100, Board: r.board.product,
	}
	same := func(old measurements.Row) bool {
		pod := &r.Deployment.Spec.Template.Spec
		return old.Service == row.Service && old.Size == row.Size &&
			cmp.Or(old.Batch, replica.OwnValue(pod, replica.BatchVariable)) == row.Batch &&
			cmp.Or(old.Processes, replica.OwnValue(pod, replica.ProcessesVariable)) == row.Processes
	}
	if !result.Measured {
		if slices.ContainsFunc(f.rows, same) {
			r.Observer.Note(fmt.Sprintf("Warning: %s keeps its earlier row for %s. Remove it if it no longer holds.", r.File, result.Label()))
		}
		return nil
	}
	if err := r.keepOriginal(f); err != nil {
		return err
	}
	f.rows = append(slices.DeleteFunc(f.rows, same), row)
	text, err := f.render()
	if err != nil {
		return err
	}
	return replaceFile(r.File, text)
}

// keepOriginal copies a file that somebody else wrote, as its notes and other columns are about to go.
func (r *run) keepOriginal(f file) error {
	if rewritten, err := f.render(); err != nil || f.text == nil || bytes.Equal(rewritten, f.text) {
		return err
	}
	original, err := os.CreateTemp(filepath.Dir(r.File), filepath.Base(r.File)+".*.bak")
	if err != nil {
		return err
	}
	_, err = original.Write(f.text)
	r.Observer.Note(fmt.Sprintf("%s is rewritten in Kerf's columns. The original is %s.", r.File, original.Name()))
	return errors.Join(err, original.Close())
}

// replaceFile leaves the old text or the new, whenever the program ends.
func replaceFile(path string, text []byte) error {
	mode := fs.FileMode(0o644)
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	temporary, err := os.CreateTemp(filepath.Dir(path), ".kerf-measure-*")
	if err != nil {
		return err
	}
	defer os.Remove(temporary.Name())
	_, err = temporary.Write(text)
	if err := errors.Join(err, temporary.Sync(), temporary.Close(), os.Chmod(temporary.Name(), mode)); err != nil {
		return err
	}
	return os.Rename(temporary.Name(), path)
}
