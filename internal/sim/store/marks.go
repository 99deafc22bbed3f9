package store

import (
	"os"

	"golang.org/x/sys/unix"
)

// A mark is a read lock on one byte far beyond the file's end. Setting one takes
// no write access, and the kernel knows its owner and drops it when that dies.
// Closing any File of the same path drops all of a process's marks.

// Mark sets a mark at an offset.
func (f *File) Mark(offset int64) error { return f.setMark(offset, unix.F_RDLCK) }

// Unmark undoes Mark.
func (f *File) Unmark(offset int64) error { return f.setMark(offset, unix.F_UNLCK) }

func (f *File) setMark(offset int64, kind int16) error {
	return os.NewSyscallError("fcntl", unix.FcntlFlock(f.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: kind, Start: offset, Len: 1}))
}

// Marks lists, in order, the marks of other processes from first to last.
func (f *File) Marks(first, last int64) ([]int64, error) {
	if first > last {
		return nil, nil
	}
	// The kernel names any one lock of the range, so look on both sides of it.
	found := unix.Flock_t{Type: unix.F_WRLCK, Start: first, Len: last - first + 1}
	if err := unix.FcntlFlock(f.file.Fd(), unix.F_GETLK, &found); err != nil || found.Type == unix.F_UNLCK {
		return nil, os.NewSyscallError("fcntl", err)
	}
	before, err := f.Marks(first, found.Start-1)
	if err != nil || found.Len == 0 {
		return before, err
	}
	after, err := f.Marks(found.Start+found.Len, last)
	return append(append(before, found.Start), after...), err
}
