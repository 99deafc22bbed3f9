// Package record defines the records in kerf-plugin's state directory, and reads
// and writes their files. Its types are the storage format:
// docs/concepts/architecture.md says how they may change.
package record

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/google/renameio/v2"
)

const (
	extension        = ".json"
	damagedExtension = ".damaged"
)

// Store is a directory with one synced file per record. Calls for different
// keys may run at once.
type Store[T any] struct {
	dir string

	mu      sync.Mutex
	unknown map[string]fields
}

// NewStore names a store's directory without touching it.
func NewStore[T any](dir string) *Store[T] {
	return &Store[T]{dir: dir, unknown: map[string]fields{}}
}

// Contents is what a store holds.
type Contents[T any] struct {
	Records map[string]T
	// Damaged says, by key, why a file could not be read.
	Damaged map[string]error
}

// SetAside describes the damaged files, once Open has set them aside.
func (c Contents[T]) SetAside() []string {
	var descriptions []string
	for _, err := range c.Damaged {
		descriptions = append(descriptions, fmt.Sprintf("set aside %v", err))
	}
	return descriptions
}

// Read returns every record and changes nothing. A missing directory is empty.
func (s *Store[T]) Read() (Contents[T], error) {
	contents := Contents[T]{Records: map[string]T{}, Damaged: map[string]error{}}
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return contents, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, entry := range entries {
		key, ok := strings.CutSuffix(entry.Name(), extension)
		if !ok {
			continue
		}
		stored, err := os.ReadFile(s.path(key))
		if err != nil {
			return contents, err
		}
		value, unknown, err := decode[T](stored)
		switch {
		case errors.Is(err, ErrNewerFormat):
			return contents, fmt.Errorf("%s: %w", s.path(key), err)
		case err != nil:
			contents.Damaged[key] = fmt.Errorf("%s: %w", s.path(key), err)
		default:
			contents.Records[key] = value
			s.unknown[key] = unknown
		}
	}
	return contents, nil
}

// Open is Read for the store's only writer. It also sets damaged files aside
// and removes those that a crash left half written.
func (s *Store[T]) Open() (Contents[T], error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return Contents[T]{}, err
	}
	contents, err := s.Read()
	if err != nil {
		return contents, err
	}
	for key := range contents.Damaged {
		if err := os.Rename(s.path(key), s.path(key)+damagedExtension); err != nil {
			return contents, err
		}
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			err = errors.Join(err, os.Remove(filepath.Join(s.dir, entry.Name())))
		}
	}
	return contents, err
}

// Save replaces a record atomically and returns once it is on disk.
func (s *Store[T]) Save(key string, value T) error {
	s.mu.Lock()
	unknown := s.unknown[key]
	s.mu.Unlock()
	stored, err := encode(value, unknown)
	if err != nil {
		return err
	}
	// Somebody who made room on a full disk may have removed it.
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	// The directory is not synced. Only a power cut can undo the rename, and
	// it also ends every container and partition that the record describes.
	return renameio.WriteFile(s.path(key), stored, 0o600, renameio.WithTempDir(s.dir))
}

// Delete removes a record. One that is already gone is no error.
func (s *Store[T]) Delete(key string) error {
	s.mu.Lock()
	delete(s.unknown, key)
	s.mu.Unlock()
	if err := os.Remove(s.path(key)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *Store[T]) path(key string) string {
	return filepath.Join(s.dir, filepath.Base(key)+extension)
}
