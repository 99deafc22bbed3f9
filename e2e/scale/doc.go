// Package scale holds the controller to its budgets of memory and writes.
// `make bench-controller` runs it at full size, and `make e2e` at a small one.
package scale
