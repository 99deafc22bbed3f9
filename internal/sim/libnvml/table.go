package libnvml

import (
	"sync"

	"github.com/kerf-gpu/kerf/internal/sim/hardware"
)

// table holds objects that belong to the calling process, not to the hardware.
type table[T any] struct {
	mu      sync.Mutex
	last    handle
	objects map[handle]T
}

// tableBit makes a table's handles impossible addresses, and of no kind.
const tableBit = handle(1) << (kindShift - 1)

func (t *table[T]) add(object T) handle {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.objects == nil {
		t.objects = map[handle]T{}
	}
	t.last++
	t.objects[tableBit|t.last] = object
	return tableBit | t.last
}

// edit runs a function, which must not block, on an object.
func (t *table[T]) edit(h handle, run func(*T) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	object, ok := t.objects[h]
	if !ok {
		return hardware.ErrInvalidArgument
	}
	err := run(&object)
	t.objects[h] = object
	return err
}

func (t *table[T]) remove(h handle) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if _, ok := t.objects[h]; !ok {
		return hardware.ErrInvalidArgument
	}
	delete(t.objects, h)
	return nil
}
