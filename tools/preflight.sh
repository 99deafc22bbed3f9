#!/bin/sh
# Says everything that keeps this machine from running the local cluster, before
# anything slow has started.
set -u
cd "$(dirname "$0")/.." || exit

problems=''
problem() { problems="$problems
  - $*"; }
have() { command -v "$1" >/dev/null; }

check_go() {
	wanted=$(cat go.mod e2e/go.mod tools/*/go.mod | awk '$1 == "go" { print $2 }' | sort -V | tail -n 1)
	if ! have go; then
		problem "Go $wanted or later is not on the PATH. With sudo, keep yours: sudo env \"PATH=\$PATH\" make ..."
		return
	fi
	found=$(cd / && go env GOVERSION | sed 's/^go//')
	# From 1.21 on, Go fetches a newer toolchain itself unless told not to.
	case $(cd / && go env GOTOOLCHAIN) in *auto) wanted=1.21 ;; esac
	[ "$(printf '%s\n' "$wanted" "$found" | sort -V | head -n 1)" = "$wanted" ] ||
		problem "Go is $found, and $wanted or later is needed."
}

check_kernel() {
	# kube-proxy's nftables mode needs 5.13.
	[ "$(printf '5.13\n%s\n' "$(uname -r)" | sort -V | head -n 1)" = 5.13 ] ||
		problem "Linux is $(uname -r), and 5.13 or later is needed."
	if ! have unshare || ! have nsenter || ! have flock; then
		problem "unshare, nsenter or flock is missing. Install util-linux."
	elif ! unshare --mount --net --pid --uts --ipc --cgroup --fork true 2>/dev/null; then
		problem "Namespaces cannot be created. In a container, make it privileged."
	fi
}

check_cgroups() {
	root=/sys/fs/cgroup
	if [ ! -e $root/cgroup.controllers ]; then
		[ -w $root/memory/cgroup.procs ] || problem "No writable memory cgroup is mounted under $root."
	elif [ ! -w $root/cgroup.procs ]; then
		problem "$root is read-only. In a container, make it privileged."
	else
		for controller in cpu memory pids; do
			grep -qw $controller $root/cgroup.subtree_control ||
				problem "The $controller cgroup controller is off. Turn it on: echo +$controller > $root/cgroup.subtree_control"
		done
	fi
}

if [ "$(uname -s)" != Linux ]; then
	problem "This is $(uname -s), and the nodes are Linux namespaces. Use a Linux virtual machine."
else
	check_go
	have gcc || problem "gcc is missing, and NVML's Go bindings need it. Install gcc and the C library's headers."
	getconf GNU_LIBC_VERSION >/dev/null 2>&1 || problem "The C library is not glibc, which NVIDIA's libraries need."
	if [ "$(id -u)" = 0 ]; then
		check_kernel
		check_cgroups
	else
		problem "You are not root, and kubelets must be. Run: sudo env \"PATH=\$PATH\" make ..."
	fi
fi

if [ -n "$problems" ]; then
	echo "This machine cannot run the local cluster:$problems" >&2
	exit 1
fi
