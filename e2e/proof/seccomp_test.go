package proof

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"unsafe"

	"golang.org/x/sys/unix"
)

// stoppedCall is the kernel's struct seccomp_notif: a system call that waits
// for the listener's answer before it has any effect.
type stoppedCall struct {
	id         uint64
	thread     uint32
	_          uint32
	number     int32
	_          uint32
	_          uint64
	parameters [6]uint64
}

// callAnswer is the kernel's struct seccomp_notif_resp.
type callAnswer struct {
	id    uint64
	_     int64
	_     int32
	flags uint32
}

// listener is a seccomp listener's descriptor.
type listener int

// stopCalls makes the given system calls wait for a listener, on the calling
// thread and in every process that it starts.
func stopCalls(numbers ...uint32) (listener, error) {
	filter := []unix.SockFilter{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}}
	for _, number := range numbers {
		filter = append(filter,
			unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: number, Jf: 1},
			unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF})
	}
	filter = append(filter, unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW})
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// Without the second flag, Go's preemption signal would make a call arrive twice.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("install a seccomp listener, which takes root and Linux 5.19: %w", errno)
	}
	return listener(fd), nil
}

// serve shows each call to visit and then lets it go on, until the process
// behind a pidfd has ended.
func (l listener) serve(pidfd int, visit func(stoppedCall)) error {
	fds := []unix.PollFd{{Fd: int32(l), Events: unix.POLLIN}, {Fd: int32(pidfd), Events: unix.POLLIN}}
	for {
		_, err := unix.Poll(fds, -1)
		if err == nil && fds[1].Revents != 0 {
			return nil
		}
		var call stoppedCall
		if err == nil {
			err = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call))
		}
		if err == nil {
			visit(call)
			err = l.resume(call)
		}
		// ENOENT means that the caller was interrupted or killed meanwhile.
		if err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
}

func (l listener) resume(call stoppedCall) error {
	answer := callAnswer{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	for {
		if err := l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func (l listener) ioctl(request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}

// path resolves the directory descriptor and the name that are the call's
// parameters i and i+1. It is empty if the caller has been killed.
func (c stoppedCall) path(i int) string {
	name := make([]byte, unix.PathMax)
	local := unix.Iovec{Base: &name[0]}
	local.SetLen(len(name))
	if _, err := unix.ProcessVMReadv(int(c.thread), []unix.Iovec{local}, []unix.RemoteIovec{{Base: uintptr(c.parameters[i+1]), Len: len(name)}}, 0); err != nil {
		return ""
	}
	name, _, _ = bytes.Cut(name, []byte{0})
	if filepath.IsAbs(string(name)) {
		return string(name)
	}
	dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", c.thread, int32(c.parameters[i])))
	return filepath.Join(dir, string(name))
}

func (c stoppedCall) commandLine() string {
	line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", c.thread))
	return string(bytes.ReplaceAll(line, []byte{0}, []byte{' '}))
}
