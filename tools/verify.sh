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
	# Tidying this needs modules that its build never uses.
	[ "$module" = tools/keda/ ] && continue
	if ! go -C "$module" mod tidy -diff; then
		echo "Run: go -C $module mod tidy" >&2
		exit 1
	fi
done

# Each of these would compile client-go anew, which takes minutes, for another version of anything that it imports.
sharing='. cmd/kerf-scheduler e2e tools/kubernetes tools/helm'
for module in $sharing; do
	go -C "$module" list -deps -f '{{with .Module}}{{with or .Replace .}}{{.Path}} {{.Version}}{{end}}{{end}}' k8s.io/client-go/kubernetes
done | sort -u | awk 'seen[$1]++ { print $1 }' >"$scratch/differing"
if [ -s "$scratch/differing" ]; then
	echo "The modules $sharing need the same version of each of these. Run go get for it in those that are behind:" >&2
	cat "$scratch/differing" >&2
	exit 1
fi
