#!/bin/sh
# Usage: tools/packages.sh [prometheus]
#
# Installs whichever of the local cluster's distribution packages are missing.
# With the argument, it instead links prometheus and promtool, which only the
# tests need, from .local/tools/prometheus.
set -eu
cd "$(dirname "$0")/.."

have() { command -v "$1" >/dev/null; }

# Installing Debian's package would start a service, so it is only unpacked.
unpack_prometheus() (
	mkdir -p "$1"
	cd "$1"
	exec 9>lock
	flock 9 # Another clone may be fetching it.
	[ -e complete ] && return
	echo "==> Fetching the distribution's Prometheus, once"
	rm -f ./*.deb
	apt-get update -qq
	# Newer releases have promtool in a package of its own.
	apt-get download -qq -o APT::Sandbox::User="$(id -un)" prometheus $(apt-cache pkgnames promtool | grep -x promtool)
	for package in ./*.deb; do dpkg-deb --extract "$package" .; done
	rm ./*.deb
	touch complete
)

if [ "${1-}" = prometheus ]; then
	if have prometheus && have promtool; then
		:
	elif have apt-get; then
		dir=${KERF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kerf}/prometheus
		unpack_prometheus "$dir"
		PATH=$dir/usr/bin:$PATH
	elif have dnf; then
		dnf install --quiet --assumeyes /usr/bin/prometheus /usr/bin/promtool
	else
		echo "Neither apt-get nor dnf is here. Put prometheus and promtool on your PATH." >&2
		exit 1
	fi
	mkdir -p .local/tools/prometheus
	ln -sf "$(command -v prometheus)" "$(command -v promtool)" .local/tools/prometheus/
	exit
fi

busybox=busybox
have apt-get && busybox=busybox-static

set --
have runc || set -- "$@" runc
have nft || set -- "$@" nftables
have busybox || set -- "$@" $busybox
[ -x /usr/lib/cni/bridge ] || [ -x /usr/libexec/cni/bridge ] || [ -x /opt/cni/bin/bridge ] ||
	set -- "$@" containernetworking-plugins
# A test gives kerf a terminal with it. Debian always has it.
have script || ! have dnf || set -- "$@" /usr/bin/script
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
