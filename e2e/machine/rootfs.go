package machine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// systemDirs are borrowed from the host. Everything else is the machine's own,
// so no mount point ever has to be created on the host.
var systemDirs = []string{"/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"}

// setUp turns the calling process's fresh namespaces into a machine whose root
// directory is disk.
func setUp(disk string, message bootMessage) error {
	unix.Umask(0o022)
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("create a cgroup namespace: %w", err)
	}
	if err := unix.Sethostname([]byte(message.Hostname)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	root := rootDir(disk)
	for _, step := range []func() error{
		root.isolate,
		root.mountKernelFilesystems,
		root.populateDev,
		func() error { return root.mountCgroups(message.Cgroups) },
		func() error { return root.borrow(message.Binds) },
		func() error { return root.configureKernel(message.Spec) },
		root.enter,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if message.Cgroups[0].MountPoint == cgroupRoot {
		return delegateControllers()
	}
	return nil
}

// rootDir is the host's path of the directory that is about to become "/".
type rootDir string

func (r rootDir) path(inside string) string { return filepath.Join(string(r), inside) }

// isolate keeps our mounts from the host, and makes the root a mount of its own
// without the nodev or noexec that /tmp and /home often have.
func (r rootDir) isolate() error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := mount(string(r), string(r), "", unix.MS_BIND, ""); err != nil {
		return err
	}
	return mount("", string(r), "", unix.MS_BIND|unix.MS_REMOUNT, "")
}

func (r rootDir) mountKernelFilesystems() error {
	for _, m := range []struct{ fsType, target, options string }{
		{"proc", "/proc", ""},
		{"sysfs", "/sys", ""},
		{"tmpfs", cgroupRoot, "mode=755"},
		{"tmpfs", "/run", "mode=755"},
		{"tmpfs", "/tmp", ""},
		{"tmpfs", "/dev", "mode=755"},
		{"tmpfs", "/dev/shm", ""},
		{"devpts", "/dev/pts", "newinstance,ptmxmode=666"},
	} {
		if err := os.MkdirAll(r.path(m.target), 0o755); err != nil {
			return err
		}
		if err := mount(m.fsType, r.path(m.target), m.fsType, 0, m.options); err != nil {
			return err
		}
	}
	// Relative, so that it also resolves from the host and from a pod's /host.
	return r.symlink("../run", "/var/run")
}

func (r rootDir) populateDev() error {
	for name, device := range map[string]uint64{
		"null": unix.Mkdev(1, 3), "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7), "random": unix.Mkdev(1, 8),
		"urandom": unix.Mkdev(1, 9), "kmsg": unix.Mkdev(1, 11), "tty": unix.Mkdev(5, 0),
	} {
		path := r.path("/dev/" + name)
		if err := errors.Join(unix.Mknod(path, unix.S_IFCHR, int(device)), os.Chmod(path, 0o666)); err != nil {
			return fmt.Errorf("create /dev/%s: %w", name, err)
		}
	}
	return errors.Join(r.symlink("pts/ptmx", "/dev/ptmx"), r.symlink("/proc/self/fd", "/dev/fd"))
}

func (r rootDir) mountCgroups(cgroups []cgroup) error {
	for _, c := range cgroups {
		if err := r.bind(c.Dir, c.MountPoint); err != nil {
			return err
		}
		// A v1 hierarchy such as cpu,cpuacct also goes by each of its names.
		name := filepath.Base(c.MountPoint)
		for controller := range strings.SplitSeq(name, ",") {
			if controller == name {
				continue
			}
			if err := r.symlink(name, filepath.Join(cgroupRoot, controller)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r rootDir) borrow(binds []Bind) error {
	for _, dir := range systemDirs {
		// Where /usr is merged most of them are links, and some may be absent.
		target, err := os.Readlink(dir)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err == nil:
			err = r.symlink(target, dir)
		default:
			err = r.bindReadOnly(dir, dir)
		}
		if err != nil {
			return err
		}
	}
	for _, b := range binds {
		if err := r.bindReadOnly(b.Source, b.Target); err != nil {
			return err
		}
	}
	return nil
}

func (r rootDir) configureKernel(spec Spec) error {
	for _, s := range spec.Sysctls {
		if err := os.WriteFile(r.path("/proc/sys/"+s.Path), []byte(s.Value), 0); err != nil {
			return err
		}
	}
	for _, s := range spec.FakeSysctls {
		fake := r.path("/run/sysctl/" + s.Path)
		if err := writeFile(fake, []byte(s.Value+"\n"), 0o644); err != nil {
			return err
		}
		if err := mount(fake, r.path("/proc/sys/"+s.Path), "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	return nil
}

// enter makes the directory "/", drops the host's tree, and shares the mounts
// so that pods can ask for mount propagation.
func (r rootDir) enter() error {
	if err := os.Chdir(string(r)); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return fmt.Errorf("pivot to %s: %w", r, err)
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("detach the host's root: %w", err)
	}
	if err := os.Chdir("/"); err != nil {
		return err
	}
	return mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

func (r rootDir) bind(source, target string) error {
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if info.IsDir() {
		err = os.MkdirAll(r.path(target), 0o755)
	} else {
		err = writeFile(r.path(target), nil, 0o644)
	}
	if err != nil {
		return err
	}
	return mount(source, r.path(target), "", unix.MS_BIND, "")
}

func (r rootDir) bindReadOnly(source, target string) error {
	if err := r.bind(source, target); err != nil {
		return err
	}
	return mount("", r.path(target), "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "")
}

// symlink accepts a link that an earlier boot left on the disk.
func (r rootDir) symlink(target, link string) error {
	if err := os.Symlink(target, r.path(link)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func mount(source, target, fsType string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, fsType, flags, options); err != nil {
		return &fs.PathError{Op: "mount", Path: target, Err: err}
	}
	return nil
}
