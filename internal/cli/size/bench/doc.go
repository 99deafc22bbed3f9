// Package bench holds the benchmark of `make bench-size`, which fails if kerf size misses a figure.
package bench
