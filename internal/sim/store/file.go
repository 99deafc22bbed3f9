// Package store shares values between processes through one mapped file.
//
// The file is only ever changed in place, so a bind mount of it stays current.
// Readers take no lock, and a writer that is killed leaves the old value whole.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The file is a header page, then two slots for each cell. The header holds the
// bell, the byte that clients lock, and each cell's generation.
const (
	// Cells is the number of cells in a file.
	Cells = 40

	bellOffset        = 0
	clientsOffset     = 4
	generationsOffset = 8
	headerSize        = 4096
	slotSize          = 64 << 10
	fileSize          = headerSize + Cells*2*slotSize
)

// Linux's futex operations.
const (
	futexWaitBitset = 9
	futexWakeBitset = 10
)

// ErrReadOnly means that the process may not write the file.
var ErrReadOnly = errors.New("the simulator's state is read-only for this process")

// File is an open state file.
type File struct {
	file     *os.File
	memory   []byte
	writable bool
	// life is the ID given to Live.
	life int
}

// Create makes an empty, sparse state file unless there is one.
func Create(path string) error {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	// Containers of any user read it, whatever the umask.
	return errors.Join(file.Chmod(0o644), file.Truncate(fileSize), file.Close())
}

// Open maps a state file, for writing if the process is allowed to.
func Open(path string) (*File, error) {
	protection := unix.PROT_READ | unix.PROT_WRITE
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, unix.EROFS) {
		protection = unix.PROT_READ
		file, err = os.Open(path)
	}
	if err != nil {
		return nil, err
	}
	memory, err := mapWhole(file, protection)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("map %s: %w", path, err), file.Close())
	}
	return &File{file: file, memory: memory, writable: protection&unix.PROT_WRITE != 0}, nil
}

func mapWhole(file *os.File, protection int) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() != fileSize {
		return nil, fmt.Errorf("it has %d bytes, not %d; remove the driver root and run kerf-sim init", info.Size(), fileSize)
	}
	return unix.Mmap(int(file.Fd()), 0, fileSize, protection, unix.MAP_SHARED)
}

// Close unmaps the file. No cell of it may be in use.
func (f *File) Close() error { return errors.Join(unix.Munmap(f.memory), f.file.Close()) }

// Writable reports whether cells can be updated.
func (f *File) Writable() bool { return f.writable }

// Bell returns a number that changes at every update of any cell.
func (f *File) Bell() uint32 { return f.bell().Load() }

// Topics is a set of cells. It may take in more than were asked for.
type Topics uint32

// Wait sleeps until one of the cells changes, unless the bell already differs
// from seen, or until the timeout passes. It may return early, so callers check
// their condition in a loop.
func (f *File) Wait(seen uint32, cells Topics, timeout time.Duration) error {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		return err
	}
	deadline := unix.NsecToTimespec(now.Nano() + timeout.Nanoseconds())
	_, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(f.bell())), futexWaitBitset, uintptr(seen), uintptr(unsafe.Pointer(&deadline)), 0, uintptr(cells))
	switch errno {
	case 0, unix.EAGAIN, unix.EINTR, unix.ETIMEDOUT:
		return nil
	}
	return os.NewSyscallError("futex wait", errno)
}

func (f *File) ring(cell Topics) error {
	f.bell().Add(1)
	if _, _, errno := unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(f.bell())), futexWakeBitset, math.MaxInt32, 0, 0, uintptr(cell)); errno != 0 {
		return os.NewSyscallError("futex wake", errno)
	}
	return nil
}

func (f *File) bell() *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer(&f.memory[bellOffset])) }

// Join marks this File as a client until Leave, Close or the process's death.
func (f *File) Join() error { return f.lock(clientsOffset, unix.F_RDLCK) }

// Leave undoes Join.
func (f *File) Leave() error { return f.lock(clientsOffset, unix.F_UNLCK) }

// OthersJoined reports whether any other File is a client.
func (f *File) OthersJoined() (bool, error) {
	probe := unix.Flock_t{Type: unix.F_WRLCK, Start: clientsOffset, Len: 1}
	err := unix.FcntlFlock(f.file.Fd(), unix.F_OFD_GETLK, &probe)
	return probe.Type != unix.F_UNLCK, os.NewSyscallError("fcntl", err)
}

// Live marks a positive ID as alive until Close or the process's death.
func (f *File) Live(id int) error {
	f.life = id
	return f.lock(fileSize+id, unix.F_RDLCK)
}

// Lives reports whether any File keeps an ID alive.
func (f *File) Lives(id int) bool {
	probe := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(fileSize + id), Len: 1}
	return id == f.life || unix.FcntlFlock(f.file.Fd(), unix.F_OFD_GETLK, &probe) != nil || probe.Type != unix.F_UNLCK
}

// lock sets the lock on one byte. The kernel drops it when the process dies.
func (f *File) lock(offset int, kind int16) error {
	for {
		err := unix.FcntlFlock(f.file.Fd(), unix.F_OFD_SETLKW, &unix.Flock_t{Type: kind, Start: int64(offset), Len: 1})
		if !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("fcntl", err)
		}
	}
}
