#!/bin/sh
# Prints the version of this source tree, in a form that is at once a semantic
# version, an image's tag and a label's value.
set -eu
cd "$(dirname "$0")/.."

# A tree that was unpacked inside another repository must not take its version.
describe() { [ -e .git ] && git describe --dirty "$@" 2>/dev/null; }

next=$(awk '$1 == "version:" { print $2 }' helm/kerf/Chart.yaml)
if tagged=$(describe --tags --match 'v[0-9]*.[0-9]*.[0-9]*' --exclude '*[+_]*'); then
	echo "${tagged#v}"
elif commit=$(describe --always --exclude '*'); then
	# Without the g, a hash such as 0123456 would be a malformed number.
	echo "$next-dev.g$commit"
else
	echo "$next-dev"
fi
