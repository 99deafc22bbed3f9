#!/bin/sh
# Installs whichever of the local cluster's distribution packages are missing.
set -eu

have() { command -v "$1" >/dev/null; }

busybox=busybox
have apt-get && busybox=busybox-static

set --
have runc || set -- "$@" runc
have nft || set -- "$@" nftables
have busybox || set -- "$@" $busybox
[ -x /usr/lib/cni/bridge ] || [ -x /usr/libexec/cni/bridge ] || [ -x /opt/cni/bin/bridge ] ||
	set -- "$@" containernetworking-plugins
# Debian has the static libc, which nvidia-cdi-hook links, in the package that gcc needs.
! have dnf || [ -f "$(gcc -print-file-name=libc.a)" ] || set -- "$@" glibc-static
[ $# = 0 ] && exit

echo "==> Installing $*"
if have apt-get; then
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >/dev/null
elif have dnf; then
	dnf install --quiet --assumeyes "$@"
else
	echo "Neither apt-get nor dnf is here. Install these with your package manager: $*" >&2
	exit 1
fi
