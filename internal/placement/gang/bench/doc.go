// Package bench holds the replay of `make bench-gangs`. It runs one workload under
// Kerf's policy, first fit and Kueue's best fit, and fails if Kerf misses a figure.
package bench
