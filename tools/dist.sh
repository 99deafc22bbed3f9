#!/bin/sh
# Usage: tools/dist.sh VERSION OS/ARCH...
#
# Replaces dist/ with an archive of kerf for each platform, the image, the chart
# and their checksums. `make dist` runs it, and gives it KERF_NAMES.
set -eu
cd "$(dirname "$0")/.."
version=${1#v}
shift

fail() {
	echo "$*" >&2
	exit 1
}

number='(0|[1-9][0-9]*)'
word="($number|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
[ ${#version} -le 63 ] && echo "$version" | grep -Eqx "$number(\.$number){2}(-$word(\.$word)*)?" && [ "${version%-}" = "$version" ] ||
	fail "The version \"$version\" cannot name a chart and an image. Give one such as VERSION=1.2.3 or VERSION=1.2.3-rc.1."
getconf GNU_LIBC_VERSION >/dev/null 2>&1 && command -v gcc >/dev/null ||
	fail "The image needs Linux with glibc, and gcc. For only the kerf command, run: make install"
for platform; do
	go tool dist list | grep -Fqx -- "$platform" ||
		fail "Go has no platform \"$platform\". Give a list such as PLATFORMS=\"linux/amd64 darwin/arm64\"."
	[ "${platform%/*}" != windows ] || command -v zip >/dev/null ||
		fail "The archives for Windows need zip. Install it, or leave them out of PLATFORMS."
done

umask 022
# A run that fails leaves the last dist/ as it was.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 1' HUP INT TERM
out=$scratch/dist
mkdir "$out"

make --no-print-directory build VERSION="$version"
echo "==> Packing the image and the chart"
go -C e2e run ./cmd/kerf-image "$version" "$out/kerf-image_${version}_linux_$(go env GOHOSTARCH).tar"
tools/install.sh helm
.local/tools/helm/helm package helm/kerf --version "$version" --app-version "$version" --destination "$out" >/dev/null

for platform; do
	echo "==> Building kerf for $platform"
	os=${platform%/*} arch=${platform#*/}
	name=kerf_${version}_${os}_$arch
	dir=$scratch/$name
	GOOS=$os GOARCH=$arch make --no-print-directory static-kerf VERSION="$version" OUTPUT="$dir"
	cp LICENSE "$dir/"
	if [ "$os" = windows ]; then
		# Windows unpacks no links.
		for alias in $KERF_NAMES; do cp "$dir/kerf.exe" "$dir/$alias.exe"; done
		(cd "$scratch" && zip -qrX "$out/$name.zip" "$name")
	else
		for alias in $KERF_NAMES; do ln -s kerf "$dir/$alias"; done
		tar -C "$scratch" --owner=0 --group=0 --numeric-owner -czf "$out/$name.tar.gz" "$name"
	fi
	rm -r "$dir"
done

(cd "$out" && sha256sum kerf* >SHA256SUMS)
rm -rf dist
mv "$out" dist
echo "==> Wrote dist/"
cd dist && du -h -- *
