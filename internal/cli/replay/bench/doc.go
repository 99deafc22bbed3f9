// Package bench holds the benchmark of `make bench-packing`, which runs
// bin/kerf and fails if it misses a figure.
package bench
