package store

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

// lengthSize is the size of the length that starts a slot.
const lengthSize = 4

// Cell is one value in a File, with a lock of its own. An update writes the
// spare slot, then commits by advancing the generation, whose parity selects
// the slot. A cell that was never written holds the zero value.
type Cell[T any] struct {
	file   *File
	number int
	// writer orders this process's updates, which share one file lock.
	writer sync.Mutex
	cache  atomic.Pointer[version[T]]
}

type version[T any] struct {
	generation uint64
	value      T
}

// NewCell returns a cell of f. Make only one for each number.
func NewCell[T any](f *File, number int) *Cell[T] { return &Cell[T]{file: f, number: number} }

// Load returns the current value, which is shared and must not be modified.
// It costs two atomic loads while the value is unchanged.
func (c *Cell[T]) Load() (*T, error) {
	v := c.cache.Load()
	if v == nil || v.generation != c.generation().Load() {
		var err error
		if v, err = c.decode(); err != nil {
			return nil, err
		}
		c.cache.Store(v)
	}
	return &v.value, nil
}

// Copy returns a private copy of the current value.
func (c *Cell[T]) Copy() (*T, error) {
	v, err := c.decode()
	if err != nil {
		return nil, err
	}
	return &v.value, nil
}

// Update commits what change does to a copy of the value, unless it fails.
// The copy must not be modified afterwards. Once it is committed, and still
// under the cell's lock, each function in then gets to see it.
func (c *Cell[T]) Update(change func(*T) error, then ...func(*T) error) (err error) {
	if !c.file.writable {
		return ErrReadOnly
	}
	c.writer.Lock()
	defer c.writer.Unlock()
	if err := c.file.lock(c.offset(), unix.F_WRLCK); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.file.lock(c.offset(), unix.F_UNLCK)) }()

	v, err := c.decode()
	if err != nil {
		return err
	}
	if err := change(&v.value); err != nil {
		return err
	}
	if err := c.commit(v); err != nil {
		return err
	}
	for _, follow := range then {
		if err := follow(&v.value); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cell[T]) commit(v *version[T]) error {
	text, err := json.Marshal(&v.value)
	if err != nil {
		return err
	}
	if len(text) > slotSize-lengthSize {
		return fmt.Errorf("the state would take %d bytes, and at most %d fit", len(text), slotSize-lengthSize)
	}
	v.generation++
	slot := append(binary.LittleEndian.AppendUint32(nil, uint32(len(text))), text...)
	// Unlike a store to the mapping, a write reports a full disk as an error.
	if _, err := c.file.file.WriteAt(slot, int64(c.slot(v.generation))); err != nil {
		return err
	}
	c.generation().Store(v.generation)
	c.cache.Store(v)
	return c.file.ring(c.Topic())
}

func (c *Cell[T]) decode() (*version[T], error) {
	for {
		v := &version[T]{generation: c.generation().Load()}
		if v.generation == 0 {
			return v, nil
		}
		slot := c.file.memory[c.slot(v.generation):][:slotSize]
		length := min(binary.LittleEndian.Uint32(slot), slotSize-lengthSize)
		text := bytes.Clone(slot[lengthSize:][:length])
		if c.generation().Load() != v.generation {
			continue // A writer may have reused the slot meanwhile.
		}
		if err := json.Unmarshal(text, &v.value); err != nil {
			return nil, fmt.Errorf("%s is damaged (%w); remove the driver root and run kerf-sim init", c.file.file.Name(), err)
		}
		return v, nil
	}
}

// Topic lets File.Wait listen for this cell.
func (c *Cell[T]) Topic() Topics { return 1 << (c.number % 32) }

func (c *Cell[T]) offset() int { return generationsOffset + 8*c.number }

func (c *Cell[T]) generation() *atomic.Uint64 {
	return (*atomic.Uint64)(unsafe.Pointer(&c.file.memory[c.offset()]))
}

func (c *Cell[T]) slot(generation uint64) int {
	return headerSize + (2*c.number+int(generation%2))*slotSize
}
