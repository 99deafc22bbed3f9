// Package queues tests deployments/queues with the real Kueue.
// The test has the tag interop, and `make interop-kueue` runs it.
package queues
