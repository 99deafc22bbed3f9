#!/bin/sh
# Fails if `make generate` changes a file or a go.mod is untidy. It compares the
# working tree with itself, so uncommitted changes do not matter.
set -eu
cd "$(dirname "$0")/.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

checksums() {
	find . \( -path ./.git -o -path ./.local -o -path ./bin -o -path ./dist \) -prune -o -type f -exec sha256sum {} + | sort -k 2
}

checksums >"$scratch/before"
make --no-print-directory generate
checksums >"$scratch/after"
if ! cmp -s "$scratch/before" "$scratch/after"; then
	echo "These generated files were stale, and have been updated:" >&2
	sort "$scratch/before" "$scratch/after" | uniq -u | awk '{ print "  " $2 }' | sort -u >&2
	exit 1
fi

for module in . cmd/kerf-scheduler e2e tools/*/; do
	# Tidying these needs modules that their builds never use, and Kueue's edited main.go.
	case $module in tools/keda/ | tools/kueue/) continue ;; esac
	if ! go -C "$module" mod tidy -diff; then
		echo "Run: go -C $module mod tidy" >&2
		exit 1
	fi
done
