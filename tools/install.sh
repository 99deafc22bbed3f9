#!/bin/sh
# Usage: tools/install.sh NAME...
#
# Builds the programs of each module tools/NAME and links .local/tools/NAME to
# them. They are cached outside the checkout, under a key made of everything
# that goes into them, so that all clones share one build.
#
# The name kubernetes-VERSION stands for conda-forge's build of that release.
set -eu
cd "$(dirname "$0")/.."
cache=${KERF_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/kerf}

# Prints the linker flags that tell Kubernetes its own version.
kubernetes_stamps() {
	version=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' tools/kubernetes/go.mod)
	minor=$(echo "$version" | cut -d. -f2)
	for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		printf ' -X %s' "$package.gitVersion=$version" "$package.gitMajor=1" "$package.gitMinor=$minor"
	done
}

# Nothing here changes how a package is compiled, which lets the modules share
# Go's build cache.
build() {
	tags='' ldflags='-s -w' duration='a minute or two'
	case $name in
	kubernetes) ldflags=$ldflags$(kubernetes_stamps) duration='about 5 minutes' ;;
	containerd) tags=no_btrfs,no_devmapper,no_zfs ;;
	karpenter) duration='about 5 minutes' ;;
	keda | kueue) duration='about 10 minutes' ;;
	esac
	key=$({ cat "tools/$name"/*; go env GOVERSION GOARCH; echo "$tags $ldflags"; } | sha256sum | cut -c1-12)
	dir=$cache/$name-$key
	[ -e "$dir/complete" ] && return

	echo "==> Building $name from source, once: $duration on two cores"
	packages=$(go -C "tools/$name" list tool)
	for package in $packages; do
		program=${package##*/}
		[ "$name" = etcd ] && program=etcd
		[ "$name" = karpenter ] && program=karpenter
		echo "    $program"
		go -C "tools/$name" build -tags "$tags" -ldflags "$ldflags" -o "$dir/bin/$program" "$package"
	done
}

download() {
	version=${name#kubernetes-}
	dir=$cache/$name
	[ -e "$dir/complete" ] && return

	if ! command -v micromamba >/dev/null; then
		echo "The tests on Kubernetes $version take it from conda-forge, with micromamba." >&2
		echo "Put micromamba on your PATH and try again. Only make interop needs it." >&2
		exit 1
	fi
	echo "==> Fetching Kubernetes $version from conda-forge, once"
	rm -rf "$dir"
	micromamba create --yes --quiet --prefix "$dir" --override-channels --channel conda-forge \
		"kubernetes-server=$version" "kubernetes-node=$version"
}

mkdir -p "$cache" .local/tools
for name; do
	(
		flock 9 # Another clone may be building the same thing.
		case $name in
		kubernetes-*) download ;;
		*) build ;;
		esac
		touch "$dir/complete"
		ln -sfn "$dir/bin" ".local/tools/$name"
	) 9>"$cache/$name.lock"
done
