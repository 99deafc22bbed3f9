// Package machine runs something that looks like a small Linux host, made of
// namespaces: its own first process, root directory, network and cgroups.
//
// A [Machine] is the view from outside and [Init] is the first process inside.
// Nothing that a machine does shows on the host except the files in its
// directory and its cgroups, and everything in it dies with its first process.
package machine

// BinDir is the directory, on a machine's PATH, in which to bind programs.
const BinDir = "/opt/bin"

// searchPath is the whole environment of a program on a machine. The caller's
// proxy settings, for one, would make no sense there.
const searchPath = "PATH=" + BinDir + ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Spec describes what a machine runs.
type Spec struct {
	Hostname string
	// Binds are files and directories of the host to show, read-only, besides
	// its system directories.
	Binds []Bind
	// Sysctls are set at boot. They must be ones that belong to a namespace.
	Sysctls []Sysctl
	// FakeSysctls appear to have the given value, and writing to them does not
	// reach the kernel.
	FakeSysctls []Sysctl
	// Services are started in order, and again whenever they exit.
	Services []Service
	// Detach lets the machine outlive the process that started it.
	Detach bool
}

// Bind shows the host's Source at the machine's Target.
type Bind struct {
	Source, Target string
}

// Sysctl is a kernel setting, named by its path under /proc/sys.
type Sysctl struct {
	Path, Value string
}

// Service is a program on the machine's PATH. It logs to /var/log/PROGRAM.log.
type Service struct {
	Program string
	Args    []string
}

// bootMessage is what Start sends to Init once the machine's cgroups and
// network are in place.
type bootMessage struct {
	Spec
	Dir     string
	Cgroups []cgroup
	// ForwardTo is where to send connections to the inherited listener, if any.
	ForwardTo string
}

func pidFile(program string) string { return "/run/" + program + ".pid" }
